import { RingletError } from "../../base/errors.js";
import { digestOf, hasExpired, mergeRecords, type RecordBytes } from "../../model/record.js";
import type { GetReply } from "../../protocol/items.js";
import { ABSENT, AGREES, type ReplicaRead, type ReplicaRecord, replicaReadCall } from "../../protocol/replicas.js";
import type { PeerId, Range, Table } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import { answerWith } from "../../transport/handlers.js";
import { HedgedRound } from "../hedged-round.js";
import type { ReplicationParts } from "../parts.js";
import { WriteRound } from "./write-round.js";

/** Reads one key here and from a quorum, and repairs the replicas that differ. */
export class ReadRound extends HedgedRound<ReplicaRecord, GetReply> implements ReplicaRead {
  readonly generation: number;
  readonly digest: number;
  private readonly own: RecordBytes | undefined;
  /** The replies that differ from this peer's record. */
  private differing: Map<PeerId, RecordBytes | undefined> | undefined = undefined;

  constructor(
    parts: ReplicationParts,
    private readonly table: Table,
    range: Range,
    r: number | undefined,
    readonly position: Position,
    caller: Waiter<GetReply, void>,
  ) {
    super(parts, range, r, caller);
    this.generation = range.generation;
    this.own = parts.store.get(position);
    this.digest = digestOf(this.own);
  }

  protected ask(peer: PeerId): void {
    this.parts.links.call(peer, replicaReadCall, this, this);
  }

  protected take(reply: ReplicaRecord, from: PeerId): void {
    if (reply === AGREES) return;
    this.differing ??= new Map();
    this.differing.set(from, reply === ABSENT ? undefined : reply);
  }

  protected onQuorum(): void {
    if (this.differing) this.repair(this.differing);
    else this.answer(this.own);
  }

  /** Read repair. If it answered before storing the merge, a later read of two other replicas could go back in time. */
  private repair(differing: Map<PeerId, RecordBytes | undefined>): void {
    const { parts, range, position, generation, own } = this;
    let record = own;
    for (const other of differing.values()) if (other) record = mergeRecords(record, other);
    if (!record) {
      this.answer(undefined);
      return;
    }
    const holding = this.agreed.filter((peer) => (differing.has(peer) ? differing.get(peer) : own)?.equals(record));
    const waiter: Waiter<unknown, void> = {
      reply: () => this.answer(record),
      // The origin starts again from the read. Resending this record under a later generation could revive a purged key.
      fail: ({ message }) => this.caller.fail(new RingletError("unavailable", `Read repair failed. ${message}`)),
      slow: () => this.caller.slow?.(),
    };
    new WriteRound(parts, range, this.table.options.w, { position, generation, record }, waiter, holding).start();
  }

  private answer(record: RecordBytes | undefined): void {
    const { parts, caller } = this;
    const now = parts.clock.now();
    if (!record || !hasExpired(record, now)) caller.reply({ basis: "quorum", now, record });
    else {
      const judgedAt = (agreed: number): GetReply => ({ basis: "quorum", now: agreed, record });
      answerWith(parts.clocks.expiredBy(this.range, this.quorum).then(judgedAt), caller);
    }
  }
}
