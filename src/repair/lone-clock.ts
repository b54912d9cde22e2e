import { Reader, Writer } from "../base/bytes.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";

const STATE = "believed-time";

/** The time by which a cluster of one erases expired items. It has no second clock to ask, so it doubts its own. */
export class LoneClock {
  private believed: number;
  private readAt: number;
  private savedAt = Number.NEGATIVE_INFINITY;
  private leaptAt: number | undefined = undefined;

  constructor(private readonly parts: Pick<Parts, "clock" | "store">) {
    const saved = parts.store.readState(STATE);
    this.believed = saved ? new Reader(saved).f64() : parts.clock.now();
    this.readAt = parts.clock.elapsed();
  }

  async read(): Promise<number> {
    const { clock, store } = this.parts;
    const elapsed = clock.elapsed();
    const expected = this.believed + elapsed - this.readAt;
    this.readAt = elapsed;
    this.leaptAt = clock.now() - expected > REPAIR_MS.maxClockLeap ? (this.leaptAt ?? elapsed) : undefined;
    const isDoubted = this.leaptAt !== undefined && elapsed - this.leaptAt < REPAIR_MS.believeLeap;
    this.believed = isDoubted ? expected : clock.now();
    if (elapsed - this.savedAt >= REPAIR_MS.saveClock) {
      await store.writeState(STATE, new Writer(8).f64(this.believed).finish());
      this.savedAt = elapsed;
    }
    return this.believed;
  }
}
