import { Reader, Writer } from "../base/bytes.js";
import type { Parts } from "../forwarding/parts.js";

const STATE = "believed-time";
const HOUR_MS = 3_600_000;
/** A leap of the wall clock that is longer than this is doubted. */
const MAX_LEAP_MS = HOUR_MS;
/** A leap that has stood for this long is believed. */
const PATIENCE_MS = HOUR_MS;
const SAVE_MS = 600_000;

/** The time by which a cluster of one erases expired items. It has no second clock to ask, so it doubts its own. */
export class LoneClock {
  private believed: number;
  private readAt: number;
  private savedAt = Number.NEGATIVE_INFINITY;
  private leaptAt: number | undefined;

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
    this.leaptAt = clock.now() - expected > MAX_LEAP_MS ? (this.leaptAt ?? elapsed) : undefined;
    const isDoubted = this.leaptAt !== undefined && elapsed - this.leaptAt < PATIENCE_MS;
    this.believed = isDoubted ? expected : clock.now();
    if (elapsed - this.savedAt >= SAVE_MS) {
      await store.writeState(STATE, new Writer(8).f64(this.believed).finish());
      this.savedAt = elapsed;
    }
    return this.believed;
  }
}
