import type { Content } from "../../model/content.js";
import { type Context, EMPTY_CONTEXT, highestTimeIn, NO_ENTRIES } from "../../model/context.js";
import { decodeSet } from "../../model/record.js";
import type { Stamp } from "../../model/stamp.js";
import { EMPTY_SET, shownContents } from "../../model/version-set.js";
import { decodeVersion, encodeVersion } from "../../model/version-token.js";
import { type GetReply, getCall, type PutReply, putCall } from "../../protocol/items.js";
import type { PeerId } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { DirectReader } from "./direct-reads.js";
import { Operation } from "./operation.js";
import type { Session } from "./session.js";

export interface Consistency {
  /** `r` or `w`. */
  readonly quorum: number | undefined;
  readonly sloppy: boolean | undefined;
}

/** A key as read. The contents alias a network frame. */
export interface Reading {
  /** None if the key is absent, and several in a conflict. */
  readonly contents: readonly Content[];
  readonly version: string;
  readonly basis: GetReply["basis"];
}

/** With more, coordinators are faster: reads then share the frames that writes need anyway, and replicas often differ. */
const FEW_WRITES = 1 / 32;

/** Its first attempt may ask the replicas themselves. Any other goes to a coordinator. */
export abstract class Get<Result> extends Operation<GetReply, Result> implements DirectReader {
  constructor(
    session: Session,
    position: Position,
    private readonly consistency: Consistency,
  ) {
    super(session, position);
  }

  override start(): void {
    const { directReads, map, pacer } = this.session;
    this.inFlight++;
    if (directReads && pacer.shareOfWrites < FEW_WRITES)
      directReads.read(map, this.position, this.consistency.quorum, this);
    else this.needsCoordinator();
  }

  override reply(reply: GetReply): void {
    this.session.directReads?.noteReply(reply);
    super.reply(reply);
  }

  needsCoordinator(): void {
    this.inFlight--;
    if (!this.finished) this.again();
  }

  get writes(): boolean {
    return false;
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

export function readingOf({ map }: Session, position: Position, { record, now, basis }: GetReply): Reading {
  const set = record ? decodeSet(record) : EMPTY_SET;
  return { contents: shownContents(set, now), version: encodeVersion(set.context, position, map.cluster), basis };
}

export interface WriteIntent extends Consistency {
  readonly content: Content;
  readonly ttlMs: number;
  /** A version, `null` for "I saw nothing", or absent to overwrite. */
  readonly after: string | null | undefined;
}

export interface WriteResult {
  /** Pass it as `after` to replace just this write. */
  readonly version: string;
  /** Present when too few replicas were reachable, and the table's promise was traded for availability. */
  readonly sloppy?: true;
}

export class Write extends Operation<PutReply, WriteResult> {
  private stamp: Stamp | undefined;
  private after: Context | undefined;
  /** Who had reported when the stamp was last raised. */
  private raisedOn: PutReply["basis"] | undefined;

  constructor(
    session: Session,
    position: Position,
    private readonly intent: WriteIntent,
  ) {
    super(session, position);
    this.bytes = intent.content.bytes.length;
    const { after } = intent;
    if (after !== undefined)
      this.after = after === null ? EMPTY_CONTEXT : decodeVersion(after, position, session.map.cluster);
  }

  get writes(): boolean {
    return true;
  }

  protected send(peer: PeerId): void {
    const { position, range, intent, after } = this;
    this.stamp ??= this.session.stamper.next(Math.max(range.mark, after ? highestTimeIn(after) : 0));
    const { stamp } = this;
    const { quorum, sloppy, ttlMs, content } = intent;
    // "Stored" about an earlier stamp says nothing of this one.
    const waiter = this.waiterWhile(() => this.stamp === stamp);
    this.session.links.call(peer, putCall, { position, hops: 0, quorum, sloppy, stamp, after, ttlMs, content }, waiter);
  }

  protected handle({ outcome, basis, raiseAbove, version }: PutReply): void {
    // Once a whole quorum has reported, whatever overtakes the raised stamp began before this write ended.
    // Raising again would let writers chase each other for ever. A sloppy report may have missed an earlier write,
    // so a raise on that does not use up the one that a quorum asks for.
    const mayRaise = this.raisedOn === undefined || (this.raisedOn !== "quorum" && basis === "quorum");
    if (outcome === "stored" || (outcome === "overtaken" && !mayRaise)) {
      const context = version ?? { floor: this.stamp as Stamp, vector: NO_ENTRIES, dots: NO_ENTRIES };
      const token = encodeVersion(context, this.position, this.session.map.cluster);
      this.finish(basis === "quorum" ? { version: token } : { version: token, sloppy: true });
      return;
    }
    if (outcome === "overtaken") {
      this.raisedOn = basis;
      this.inDoubt = true;
      // The first attempt may live on where the floor has not reached. The second must replace it, not join it.
      this.after = version;
    }
    this.stamp = this.session.stamper.next(raiseAbove);
    this.again();
  }
}
