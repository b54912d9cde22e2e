import { Queue } from "../../base/queue.js";
import { CHANGES_MS } from "../../base/timings.js";
import type { Position } from "../../ring/position.js";
import type { ChangeId } from "./backlog.js";
import type { Clearing } from "./clearing.js";
import { type LogParts, TIDY } from "./sends.js";

/**
 * The changes that are in a shard, and may still be in their records. Any write of a record drops them. So they wait a
 * little for one, and a key that is written often needs no clearing.
 */
export class Delivered {
  private readonly counters = new Map<Position, number>();
  /** Oldest first. It holds the appends of `CHANGES_MS.clear`. */
  private readonly uncleared = new Queue<{ readonly ids: readonly ChangeId[]; readonly since: number }>();
  private isTicking = false;

  constructor(
    private readonly parts: Pick<LogParts, "clock" | "router">,
    private readonly clearing: Clearing,
  ) {}

  /** The counter up to which the item's changes are known to be in the shard. */
  through(position: Position): number {
    return this.counters.get(position) ?? 0;
  }

  /** The wait counts from when the courier got the changes, so that a slow append does not make them overdue. */
  note(ids: readonly ChangeId[], since: number): void {
    for (const { position, counter } of ids) this.counters.set(position, counter);
    this.uncleared.push({ ids, since });
    if (!this.isTicking) this.tickLater();
  }

  private tick(): void {
    const { uncleared, counters } = this;
    const now = this.parts.clock.elapsed();
    for (; uncleared.first && now - uncleared.first.since >= CHANGES_MS.clear; uncleared.shift()) {
      for (const id of uncleared.first.ids) if (counters.get(id.position) === id.counter) this.clear(id);
    }
    this.isTicking = false;
    if (uncleared.length > 0) this.tickLater();
  }

  private tickLater(): void {
    const { clock } = this.parts;
    this.isTicking = true;
    // On whole ticks, so that the clearing of all shards shares messages and syncs.
    clock.after(Math.max(1, CHANGES_MS.clearTick - (clock.elapsed() % CHANGES_MS.clearTick)), () => this.tick());
  }

  private clear({ position, counter }: ChangeId): void {
    const { counters } = this;
    // After a failure the changes are sent again, and the shard drops them.
    const forget = (): void => void (counters.get(position) === counter && counters.delete(position));
    if (this.clearing.clear(position, counter)) counters.delete(position);
    else
      this.parts.router.resubmit(position, { change: undefined, step: TIDY, caller: { reply: forget, fail: forget } });
  }
}
