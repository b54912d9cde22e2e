import { RingletError } from "../base/errors.js";
import type { PeerId, Range, Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { shortList } from "../ring/quorum.js";
import { digestOf, mergeRecords, type RecordBytes } from "../storage/record.js";
import type { Waiter } from "../transport/link.js";
import { readiest } from "../transport/links.js";
import type { GetReply } from "./item-calls.js";
import { ABSENT, AGREES, type ReplicaRead, type ReplicaRecord, replicaReadCall } from "./replica-calls.js";
import { type RoundParts, WriteRound } from "./write-round.js";

/** Reads one key here and from the fewest other replicas that make a quorum, and asks one more for each that lags. */
export class ReadRound implements Waiter<ReplicaRecord>, ReplicaRead {
  readonly generation: number;
  readonly digest: number;
  private readonly own: RecordBytes | undefined;
  private readonly answered: PeerId[];
  private readonly asked: PeerId[];
  /** Those asked that are slow or have failed. */
  private lagging: PeerId[] | undefined;
  private failures = 0;
  /** The replies that differ from this peer's record. */
  private differing: Map<PeerId, RecordBytes | undefined> | undefined;
  private finished = false;

  constructor(
    private readonly parts: RoundParts,
    private readonly table: Table,
    private readonly range: Range,
    private readonly r: number | undefined,
    readonly position: Position,
    private readonly caller: Waiter<GetReply, void>,
  ) {
    this.generation = range.generation;
    this.own = parts.store.get(position);
    this.digest = digestOf(this.own);
    this.answered = [parts.self];
    this.asked = [parts.self];
  }

  start(): void {
    if (shortList(this.range, this.r, this.answered)) this.askEnough(undefined);
    else this.finish();
  }

  reply(reply: ReplicaRecord, from: PeerId): void {
    if (this.finished) return;
    this.answered.push(from);
    if (reply !== AGREES) {
      this.differing ??= new Map();
      this.differing.set(from, reply === ABSENT ? undefined : reply);
    }
    if (!shortList(this.range, this.r, this.answered)) this.finish();
    else if (this.lagging) this.askEnough(undefined);
  }

  fail(error: RingletError, from: PeerId): void {
    this.failures++;
    this.passOver(from, error);
  }

  slow(from: PeerId): void {
    this.passOver(from, undefined);
    if (!this.finished) this.caller.slow?.();
  }

  private passOver(peer: PeerId, error: RingletError | undefined): void {
    this.lagging = [...(this.lagging ?? []), peer];
    this.askEnough(error);
  }

  private askEnough(error: RingletError | undefined): void {
    const { parts, range, asked } = this;
    while (!this.finished) {
      const { lagging } = this;
      const hopeful = lagging ? asked.filter((peer) => !lagging.includes(peer) || this.answered.includes(peer)) : asked;
      const short = shortList(range, this.r, hopeful);
      if (!short) return;
      const next = readiest(short, asked, parts.reach);
      if (next === undefined) {
        if (asked.length > this.answered.length + this.failures) return;
        this.finished = true;
        const isTelling = error && error.code !== "outcome-unknown" && error.code !== "unavailable";
        this.caller.fail(isTelling ? error : parts.reach.noQuorum(range, this.r, this.answered));
      } else {
        asked.push(next);
        parts.links.call(next, replicaReadCall, this, this);
      }
    }
  }

  private finish(): void {
    this.finished = true;
    if (this.differing) this.repair(this.differing);
    else this.answer(this.own);
  }

  /** Without the write-back, a later read of two other replicas could go back to the older value. */
  private repair(differing: Map<PeerId, RecordBytes | undefined>): void {
    const { parts, range, position, generation, own } = this;
    let merged = own;
    for (const record of differing.values()) if (record) merged = mergeRecords(merged, record);
    const record = merged;
    if (!record) {
      this.answer(undefined);
      return;
    }
    const holding = this.answered.filter((peer) => (differing.has(peer) ? differing.get(peer) : own)?.equals(record));
    new WriteRound(parts, range, this.table.options.w, { position, generation, record }, holding, {
      reply: () => this.answer(record),
      // The origin starts again from the read. Resending this record under a later generation could revive a purged key.
      fail: ({ message }) => this.caller.fail(new RingletError("unavailable", `Read repair failed. ${message}`)),
      slow: () => this.caller.slow?.(),
    }).start();
  }

  private answer(record: RecordBytes | undefined): void {
    this.caller.reply({ basis: "quorum", now: this.parts.clock.now(), record });
  }
}
