import { CHANGES_MS } from "../../base/timings.js";
import type { Position } from "../../ring/position.js";
import { type LogParts, TIDY } from "./sends.js";

/**
 * The changes that are in a shard, and may still be in their records. Any write of a record drops them. So they wait a
 * little for one, and a key that is written often needs no write just for that.
 */
export class Delivered {
  private readonly counters = new Map<Position, number>();
  /** When each item's latest change was delivered, oldest first. */
  private readonly uncleared = new Map<Position, number>();
  private isTicking = false;

  constructor(private readonly parts: Pick<LogParts, "clock" | "router">) {}

  /** The counter up to which the item's changes are known to be in the shard. */
  through(position: Position): number {
    return this.counters.get(position) ?? 0;
  }

  note(position: Position, counter: number): void {
    const { counters, uncleared } = this;
    // A reminder or a read hands delivered changes over again, and must not put their clearing off for ever.
    if (counters.get(position) === counter && uncleared.has(position)) return;
    counters.set(position, counter);
    uncleared.delete(position);
    uncleared.set(position, this.parts.clock.elapsed());
    if (!this.isTicking) this.tick();
  }

  private tick(): void {
    const { clock } = this.parts;
    const now = clock.elapsed();
    for (const [position, since] of this.uncleared) {
      if (now - since < CHANGES_MS.clear) break;
      this.clear(position);
    }
    this.isTicking = this.uncleared.size > 0;
    // On whole ticks, so that the clearing of all shards shares frames and syncs.
    if (this.isTicking)
      clock.after(Math.max(1, CHANGES_MS.clearTick - (now % CHANGES_MS.clearTick)), () => this.tick());
  }

  private clear(position: Position): void {
    const { counters } = this;
    const counter = counters.get(position);
    this.uncleared.delete(position);
    // After a failure the changes are sent again, and the shard drops them.
    const forget = (): void => void (counters.get(position) === counter && counters.delete(position));
    this.parts.router.resubmit(position, { change: undefined, step: TIDY, caller: { reply: forget, fail: forget } });
  }
}
