import { createHash } from "node:crypto";
import { RingletError } from "../../base/errors.js";
import { NO_ENTRIES } from "../../model/context.js";
import type { Stamp } from "../../model/stamp.js";
import type { Result } from "../../model/strong-record.js";
import { decodeVersion, encodeVersion } from "../../model/version-token.js";
import {
  ANY_VERSION,
  type Change,
  type ChangeReply,
  changeItemCall,
  type StrongReading,
  strongGetCall,
} from "../../protocol/strong-items.js";
import type { PeerId } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { Operation } from "./operation.js";
import type { Reading } from "./quorum-operations.js";
import type { Session } from "./session.js";

export class StrongRead<Outcome> extends Operation<StrongReading, Outcome> {
  protected override readonly needsOwner = true;

  constructor(
    session: Session,
    position: Position,
    private readonly present: (reading: Reading) => Outcome,
  ) {
    super(session, position);
  }

  protected send(peer: PeerId): void {
    this.session.links.call(peer, strongGetCall, { position: this.position, hops: 0 }, this);
  }

  protected handle({ version, content }: StrongReading): void {
    const contents = content.kind === "tombstone" ? [] : [content];
    const token = versionToken(this.session, version, this.position);
    this.finish(this.present({ contents, version: token, basis: "quorum" }));
  }
}

export interface ChangeIntent extends Pick<Change, "ttlMs" | "effect"> {
  readonly ifVersion?: string | undefined;
  readonly ifAbsent?: boolean | undefined;
  readonly idempotencyKey?: string | undefined;
}

export class StrongChange<Outcome> extends Operation<ChangeReply, Outcome> {
  override readonly writes = true;
  protected override readonly needsOwner = true;
  private stamp: Stamp | undefined;
  private readonly expected: number;
  private readonly idempotency: number;

  constructor(
    session: Session,
    position: Position,
    private readonly intent: ChangeIntent,
    private readonly present: (result: Result, version: string) => Outcome,
  ) {
    super(session, position);
    if (typeof intent.effect !== "number") this.bytes = intent.effect.bytes.length;
    const { ifVersion, ifAbsent, idempotencyKey } = intent;
    if (ifVersion !== undefined && ifAbsent) throw new RingletError("invalid", "Give ifVersion or ifAbsent, not both");
    if (ifVersion !== undefined) this.expected = decodeVersion(ifVersion, position, session.map.cluster).floor.time;
    else this.expected = ifAbsent ? 0 : ANY_VERSION;
    this.idempotency = idempotencyKey === undefined ? 0 : hashOfKey(idempotencyKey);
  }

  protected send(peer: PeerId): void {
    const { session, position, expected, idempotency, intent } = this;
    const stamp = this.stamp ?? this.restamp(this.range.mark);
    const { ttlMs, effect } = intent;
    const settledThrough = session.settledThrough();
    const change = { position, hops: 0, stamp, settledThrough, idempotency, expected, ttlMs, effect };
    session.links.call(peer, changeItemCall, change, this);
  }

  protected handle(reply: ChangeReply): void {
    if (reply.outcome === "forgotten") {
      // Under a new stamp it would be a new operation, and the old one may have had its effect.
      if (this.mayHaveHappened) throw new RingletError("unavailable", "The owner has forgotten the request");
      this.restamp(reply.through);
      this.again();
    } else if (reply.outcome === "done")
      this.finish(this.present(reply, versionToken(this.session, reply.version, this.position)));
    else this.failForCertain(this.explain(reply));
  }

  protected override onEnd(): void {
    if (this.stamp) this.session.unsettled.delete(this.stamp.time);
  }

  private restamp(aboveTime: number): Stamp {
    this.onEnd();
    this.stamp = this.session.stamper.next(aboveTime);
    this.session.unsettled.add(this.stamp.time);
    return this.stamp;
  }

  private explain({ outcome, version }: Result): RingletError {
    if (outcome === "not-an-integer") return new RingletError("invalid", "The stored value is not a JSON integer");
    if (outcome === "overflow") return new RingletError("invalid", "The result would be beyond ±(2^53 - 1)");
    const found =
      this.expected === 0 ? "already exists" : version === 0 ? "is absent" : "has changed since that version";
    return new RingletError("condition-failed", `The key ${found}, so nothing was written`);
  }
}

function versionToken({ map }: Session, time: number, position: Position): string {
  return encodeVersion({ floor: { time, origin: 0 }, vector: NO_ENTRIES, dots: NO_ENTRIES }, position, map.cluster);
}

/** Origins' ids are below 2^52, so a hash from there up cannot be taken for one. */
function hashOfKey(key: string): number {
  return 2 ** 52 + Number(createHash("sha256").update(key, "utf16le").digest().readBigUInt64BE() >> 12n);
}
