import { RingletError, toRingletError } from "../../base/errors.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import { Tally } from "../../forwarding/tally.js";
import { laterStamp } from "../../model/stamp.js";
import type { Beyond, ReplicaWrite } from "../../protocol/replicas.js";
import { holdersOf, type PeerId, type Range } from "../../ring/cluster-map.js";
import type { Waiter } from "../../transport/call.js";
import type { ReplicationParts } from "../parts.js";
import { storeDurably } from "./replica.js";

export function joinBeyond(a: Beyond | undefined, b: Beyond | undefined): Beyond | undefined {
  return a && b ? { floor: laterStamp(a.floor, b.floor), highest: laterStamp(a.highest, b.highest) } : (a ?? b);
}

/** Sends one record to every holder of its range, and reports once a write quorum has it on disk. */
export class WriteRound extends Tally implements Waiter<Beyond | undefined> {
  private beyond: Beyond | undefined = undefined;

  /** `holding` is the peers known to have the record already. */
  constructor(
    private readonly parts: ReplicationParts,
    range: Range,
    w: number | undefined,
    private readonly write: ReplicaWrite,
    /** Dropped once it is answered, since a late copy keeps the round alive for long enough to slow garbage collection. */
    private caller: Waiter<Beyond | undefined, void> | undefined,
    holding?: PeerId[],
  ) {
    super(range, w, holding);
  }

  /**
   * `isDotted`: this peer has given the write a dot, and so has applied it in this turn. If it is busy, it sends late copies
   * of such a write to the replicas that the quorum can do without. Their answers count too.
   */
  start(isDotted = false): void {
    const { parts } = this;
    const spared = isDotted ? parts.replicator.sparedOf(this.range, this.quorum) : undefined;
    const holders = holdersOf(this.range);
    // First, so that this peer's disk is at work while the others' frames leave.
    if (isDotted) parts.store.whenDurable(this);
    else if (holders.includes(parts.self) && this.isPending(parts.self)) this.storeHere();
    for (const peer of holders) {
      if (peer === parts.self || !this.isPending(peer)) continue;
      if (!parts.reach.has(peer)) this.fail(undefined, peer);
      else if (spared?.includes(peer)) parts.replicator.sendLate(peer, this.write, this);
      else parts.replicator.send(peer, this.write, this);
    }
    this.finishIfWon();
  }

  reply(beyond: Beyond | undefined, from: PeerId): void {
    this.count(from, "agreed");
    this.beyond = joinBeyond(this.beyond, beyond);
    this.finishIfWon();
  }

  fail(error: RingletError | undefined, from: PeerId): void {
    this.count(from, "failed");
    if (this.failed.length === 1) this.parts.hints.keepMissed(this.write);
    const { caller } = this;
    if (!caller || this.result !== "lost") return;
    this.caller = undefined;
    const cause = error ?? this.parts.reach.noQuorum(this.range, this.quorum, this.hopeful);
    // Some replica may have the record, whatever the last one to fail had to say.
    caller.fail(new RingletError("outcome-unknown", `Too few replicas confirmed the write. ${cause.message}`));
  }

  slow(): void {
    this.caller?.slow?.();
  }

  durable(): void {
    this.reply(undefined, this.parts.self);
  }

  lost(error: RingletError): void {
    this.fail(error, this.parts.self);
  }

  private storeHere(): void {
    const { parts, write } = this;
    try {
      // A read repair comes some time after its read, and the range may have a new generation by then.
      if (!rangeOfGeneration(parts, write)) throw STALE_MAP;
      storeDurably(parts, write.position, write.record, this, parts.self);
    } catch (error) {
      this.fail(toRingletError(error), parts.self);
    }
  }

  private finishIfWon(): void {
    const { caller } = this;
    if (!caller || this.result !== "won") return;
    this.caller = undefined;
    caller.reply(this.beyond);
  }
}
