import { RingletError, toRingletError } from "../../base/errors.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import { laterStamp } from "../../model/stamp.js";
import { type Beyond, type ReplicaWrite, replicaWriteCall } from "../../protocol/replicas.js";
import { holdersOf, type PeerId, type Range } from "../../ring/cluster-map.js";
import { isQuorum } from "../../ring/quorum.js";
import type { Waiter } from "../../transport/link.js";
import type { RoundParts } from "../parts.js";
import { storeDurably } from "./replica.js";

export function joinBeyond(a: Beyond | undefined, b: Beyond | undefined): Beyond | undefined {
  return a && b ? { floor: laterStamp(a.floor, b.floor), highest: laterStamp(a.highest, b.highest) } : (a ?? b);
}

/** Sends one record to every holder of its range, and reports once a write quorum has it on disk. */
export class WriteRound implements Waiter<Beyond | undefined> {
  private failed: PeerId[] | undefined;
  private beyond: Beyond | undefined;
  private finished = false;

  /** `holding` starts with the peers known to have the record already. */
  constructor(
    private readonly parts: RoundParts,
    private readonly range: Range,
    private readonly w: number | undefined,
    private readonly write: ReplicaWrite,
    private readonly holding: PeerId[],
    private readonly caller: Waiter<Beyond | undefined, void>,
  ) {}

  start(): void {
    const { parts } = this;
    const holders = holdersOf(this.range);
    // First, so that this peer's disk is at work while the others' frames leave.
    if (holders.includes(parts.self) && !this.holding.includes(parts.self)) this.storeHere();
    for (const peer of holders) {
      if (peer === parts.self || this.holding.includes(peer)) continue;
      if (parts.reach.has(peer)) parts.links.call(peer, replicaWriteCall, this.write, this);
      else this.fail(undefined, peer);
    }
    this.finishIfQuorum();
  }

  reply(beyond: Beyond | undefined, from: PeerId): void {
    this.holding.push(from);
    this.beyond = joinBeyond(this.beyond, beyond);
    this.finishIfQuorum();
  }

  fail(error: RingletError | undefined, from: PeerId): void {
    const isFirst = !this.failed;
    const failed = [...(this.failed ?? []), from];
    this.failed = failed;
    if (isFirst) this.parts.hints.keepMissed(this.write);
    const hopeful = holdersOf(this.range).filter((peer) => !failed.includes(peer));
    if (this.finished || isQuorum(this.range, this.w, hopeful)) return;
    this.finished = true;
    const cause = error ?? this.parts.reach.noQuorum(this.range, this.w, hopeful);
    // Some replica may have the record, whatever the last one to fail had to say.
    this.caller.fail(new RingletError("outcome-unknown", `Too few replicas confirmed the write. ${cause.message}`));
  }

  slow(): void {
    if (!this.finished) this.caller.slow?.();
  }

  private storeHere(): void {
    const { parts, write } = this;
    try {
      // A write-back comes some time after its read, and this replica may have been fenced since.
      if (!rangeOfGeneration(parts, write)) throw STALE_MAP;
      storeDurably(parts, write.position, write.record, this, parts.self);
    } catch (error) {
      this.fail(toRingletError(error), parts.self);
    }
  }

  private finishIfQuorum(): void {
    if (this.finished || !isQuorum(this.range, this.w, this.holding)) return;
    this.finished = true;
    this.caller.reply(this.beyond);
  }
}
