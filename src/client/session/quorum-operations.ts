import type { RingletError } from "../../base/errors.js";
import type { Content } from "../../model/content.js";
import { type Context, EMPTY_CONTEXT, highestTimeIn } from "../../model/context.js";
import { decodeSet } from "../../model/record.js";
import { NO_STAMP, type Stamp } from "../../model/stamp.js";
import { decodeVersion, encodeVersion, versionOfStamp } from "../../model/version-token.js";
import { type GetReply, getCall, type PutReply, putCall } from "../../protocol/items.js";
import { MAX_DIRECT_VALUE_BYTES } from "../../protocol/write-batches.js";
import { type PeerId, rangeAt, tableAt } from "../../ring/cluster-map.js";
import { hasFeature, WRITE_BATCHES } from "../../ring/features.js";
import type { Position } from "../../ring/position.js";
import { writeOrder } from "../../ring/quorum.js";
import { IDLE } from "../../transport/links.js";
import { type DirectWriter, showsTrouble } from "./direct-writes.js";
import { Operation } from "./operation.js";
import type { DirectReader } from "./read-batch.js";
import { type Reading, readingOf } from "./reading.js";
import type { Session } from "./session.js";

export { type Reading, readingOf };

export interface Consistency {
  /** `r` or `w`. */
  readonly quorum: number | undefined;
  readonly sloppy: boolean | undefined;
}

/** Its first two attempts may ask the replicas themselves. Any other goes to a coordinator. */
export abstract class Get<Result> extends Operation<GetReply, Result> implements DirectReader {
  private hasDiffered = false;

  constructor(
    session: Session,
    position: Position,
    private readonly consistency: Consistency,
  ) {
    super(session, position);
  }

  override start(): void {
    const { directReads, map } = this.session.connection;
    this.inFlight++;
    if (directReads) directReads.read(map, this.position, this.consistency.quorum, this);
    else this.needsCoordinator();
  }

  override reply(reply: GetReply): void {
    this.session.connection.directReads?.noteReply(reply);
    super.reply(reply);
  }

  differs(): void {
    const { directReads, map } = this.session.connection;
    const mayReread = !this.hasDiffered && !this.finished && !this.tried && hasFeature(map, WRITE_BATCHES);
    this.hasDiffered = true;
    if (directReads && mayReread) directReads.read(map, this.position, this.consistency.quorum, this, true);
    else this.needsCoordinator();
  }

  needsCoordinator(): void {
    this.inFlight--;
    if (!this.finished) this.again();
  }

  protected send(peer: PeerId): void {
    const { quorum, sloppy } = this.consistency;
    this.session.links.call(peer, getCall, { position: this.position, hops: 0, quorum, sloppy }, this);
  }
}

export class Read<Result> extends Get<Result> {
  constructor(
    session: Session,
    position: Position,
    consistency: Consistency,
    private readonly present: (reading: Reading) => Result,
  ) {
    super(session, position, consistency);
  }

  protected handle(reply: GetReply): void {
    this.finish(this.present(readingOf(this.session, this.position, reply)));
  }
}

/** Gives the stamp of the key's latest plain put or delete. */
class FloorRead extends Get<Stamp> {
  readonly freesOthers = true;

  protected handle({ record }: GetReply): void {
    this.finish(record ? decodeSet(record).context.floor : NO_STAMP);
  }
}

export interface WriteIntent extends Consistency {
  readonly content: Content;
  readonly ttlMs: number;
  /** A version or its context, `null` for "I saw nothing", or absent to overwrite. */
  readonly after: string | Context | null | undefined;
}

export interface WriteResult {
  /** Pass it as `after` to replace just this write. */
  readonly version: string;
  /** Present when too few replicas were reachable, and the table's promise was traded for availability. */
  readonly sloppy?: true;
  /** From a delete on a strong table: whether there was an item. */
  readonly existed?: boolean;
}

const STORED: PutReply = { outcome: "stored", basis: "quorum", raiseAbove: 0, version: undefined };

/**
 * A quorum put or delete. Every attempt carries the same stamp, so a retry that is stored twice is still one write. A plain
 * one goes straight to the replicas, until an attempt fails or lags. Any other goes to a coordinator.
 */
export class Write extends Operation<PutReply, WriteResult> implements DirectWriter {
  override readonly writes = true;
  private stamp: Stamp | undefined = undefined;
  private after: Context | undefined = undefined;
  /** Whether a quorum or only a sloppy set of peers had answered, when the stamp was last raised. */
  private raisedOn: PutReply["basis"] | undefined = undefined;
  /** The read that tells whether this client's own later write is what overtook this one. */
  private ownCheck: "due" | "running" | "over" = "due";

  constructor(
    session: Session,
    position: Position,
    private readonly intent: WriteIntent,
  ) {
    super(session, position);
    this.bytes = intent.content.bytes.length;
    const { after } = intent;
    if (typeof after === "string") this.after = decodeVersion(after, position, session.map.cluster);
    else if (after !== undefined) this.after = after ?? EMPTY_CONTEXT;
  }

  override start(): void {
    try {
      if (!this.sendDirect()) this.again();
    } catch (error) {
      this.abandon(error);
    }
  }

  stored(stamp: Stamp, highest: Stamp): void {
    if (stamp !== this.stamp) this.ignoreReply();
    else if (highest === stamp) this.reply(STORED);
    else {
      if (highest.origin !== stamp.origin) this.ownCheck = "over";
      this.reply({ ...STORED, outcome: "overtaken", raiseAbove: highest.time });
    }
  }

  notStored(error: RingletError, from: PeerId, inDoubt: boolean): void {
    this.inDoubt ||= inDoubt;
    if (showsTrouble(error)) this.fail(error, from);
    else {
      // A batch may be refused over another key, so a coordinator decides each write.
      this.inFlight--;
      if (!this.finished) this.attempt();
    }
  }

  /** Only a coordinator can issue a dot, or count a ttl from the replicas' clocks. */
  private sendDirect(): boolean {
    const { directWrites, directReads, map, stamper } = this.session.connection;
    const { content, ttlMs, quorum } = this.intent;
    const isPlain = !this.after && ttlMs === 0 && this.bytes <= MAX_DIRECT_VALUE_BYTES;
    if (!directWrites || !isPlain || this.tried || !hasFeature(map, WRITE_BATCHES)) return false;
    const table = tableAt(map, this.position);
    if (!table || table.indexOf !== undefined || (quorum ?? 0) > table.options.replicas) return false;
    const range = rangeAt(table, this.position);
    this.stamp ??= stamper.next(range.mark);
    directReads?.expectWrites();
    // First, since the attempt may fail before the call returns.
    this.inFlight++;
    const isSent = directWrites.write(map, range, quorum ?? table.options.w, this.stamp, content, this);
    if (!isSent) this.inFlight--;
    return isSent;
  }

  /** Writes after a version share one coordinator, and with it their frames and syncs. Reads follow them there. */
  protected override choose(): PeerId | undefined {
    const { directReads, links, map } = this.session.connection;
    if (!this.after || !directReads || this.tried) return super.choose();
    directReads.expectWrites();
    return writeOrder(map, this.range).find((peer) => links.readiness(peer) <= IDLE) ?? super.choose();
  }

  protected send(peer: PeerId): void {
    const { position, range, intent, after } = this;
    this.stamp ??= this.session.stamper.next(Math.max(range.mark, after ? highestTimeIn(after) : 0));
    const { stamp } = this;
    const { quorum, sloppy, ttlMs, content } = intent;
    // The stamp may be raised while this attempt is in flight, and its reply must not then acknowledge the new one.
    const waiter = this.waiterWhile(() => this.stamp === stamp);
    this.session.links.call(peer, putCall, { position, hops: 0, quorum, sloppy, stamp, after, ttlMs, content }, waiter);
  }

  protected handle(reply: PutReply): void {
    const { outcome, basis } = reply;
    // "Overtaken" means that a replica holds a higher stamp, which would hide this write, so the stamp is raised above it.
    // A quorum has seen every write that ended before this one began. So after one raise on a quorum's answer, any higher
    // stamp is of a concurrent write, which may win: raising again would let writers chase each other for ever.
    // A sloppy answer may have missed an earlier write, so after a raise on that, a quorum may still ask for one.
    const mayRaise = this.raisedOn === undefined || (this.raisedOn !== "quorum" && basis === "quorum");
    if (outcome === "stored" || (outcome === "overtaken" && !mayRaise)) this.acknowledge(reply);
    else if (outcome !== "overtaken" || !this.mayBeOwnRival(reply)) this.raise(reply);
    else if (this.ownCheck === "due") this.raiseUnlessReplaced(reply).catch((error: unknown) => this.abandon(error));
  }

  private acknowledge({ basis, version }: PutReply): void {
    const { position } = this;
    const { cluster } = this.session.map;
    const token = version
      ? encodeVersion(version, position, cluster)
      : versionOfStamp(this.stamp as Stamp, position, cluster);
    this.finish(basis === "quorum" ? { version: token } : { version: token, sloppy: true });
  }

  private raise({ outcome, basis, raiseAbove, version }: PutReply): void {
    if (outcome === "overtaken") {
      this.raisedOn = basis;
      this.inDoubt = true;
      // Some replica may keep the first attempt. The second comes after it, or the two would show as a conflict.
      this.after = version;
    }
    this.stamp = this.session.stamper.next(raiseAbove);
    this.start();
  }

  /** A coordinator gives only the rival's time. A client with no direct writes has one path, which keeps their order. */
  private mayBeOwnRival({ basis, raiseAbove }: PutReply): boolean {
    const { directWrites, stamper } = this.session.connection;
    if (!directWrites || this.ownCheck === "over" || basis !== "quorum") return false;
    return raiseAbove > (this.stamp as Stamp).time && raiseAbove <= stamper.latestTime;
  }

  /**
   * A direct write and a coordinated one can pass each other. A raise would then put the client's earlier write on top of
   * its later one. But if a write quorum shows the later one, this one has taken effect just before it, and is done.
   */
  private async raiseUnlessReplaced(reply: PutReply): Promise<void> {
    const { session, position, intent } = this;
    const stamp = this.stamp as Stamp;
    this.ownCheck = "running";
    this.inDoubt = true;
    const quorum = intent.quorum ?? tableAt(session.map, position)?.options.w;
    const floor = await new FloorRead(session, position, { quorum, sloppy: false })
      .run(async () => NO_STAMP)
      .catch(() => NO_STAMP);
    this.ownCheck = "over";
    if (this.finished || this.stamp !== stamp) return;
    if (floor.origin === stamp.origin && floor.time > stamp.time) this.acknowledge(reply);
    else this.raise(reply);
  }
}
