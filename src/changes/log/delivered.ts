import { CHANGES_MS } from "../../base/timings.js";
import type { Position } from "../../ring/position.js";
import { type LogParts, TIDY } from "./sends.js";

/** A step of clearing takes at most this many records, so that requests never wait behind thousands. */
const CLEARS_AT_ONCE = 256;

/**
 * The changes that are in a shard, and may still be in their records. Any write of a record drops them. So they wait a
 * little for one, and a key that is written often needs few writes just for that.
 */
export class Delivered {
  private readonly counters = new Map<Position, number>();
  private uncleared = new Set<Position>();

  constructor(private readonly parts: Pick<LogParts, "clock" | "router">) {}

  /** The counter up to which the item's changes are known to be in the shard. */
  through(position: Position): number {
    return this.counters.get(position) ?? 0;
  }

  note(position: Position, counter: number): void {
    this.counters.set(position, counter);
    const { uncleared } = this;
    if (uncleared.size === 0) this.parts.clock.after(CHANGES_MS.clear, () => this.clear(uncleared));
    if (uncleared.add(position).size >= CLEARS_AT_ONCE) this.clear(uncleared);
  }

  private clear(positions: ReadonlySet<Position>): void {
    if (positions !== this.uncleared) return;
    const { counters } = this;
    this.uncleared = new Set();
    for (const position of positions) {
      const counter = counters.get(position);
      // After a failure the changes are sent again, and the shard drops them.
      const forget = (): void => void (counters.get(position) === counter && counters.delete(position));
      this.parts.router.resubmit(position, { change: undefined, step: TIDY, caller: { reply: forget, fail: forget } });
    }
  }
}
