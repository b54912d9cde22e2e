import type { Reader, Writer } from "../base/bytes.js";
import type { Clock } from "../base/clock.js";
import { type Random, randomNumericId } from "../base/random.js";

/** Names one write and orders it among others. Retries keep it. */
export interface Stamp {
  /** A hybrid clock's reading, in 1/1024 ms. */
  readonly time: number;
  readonly origin: number;
}

export const TICKS_PER_MS = 1024;
export const NO_STAMP: Stamp = { time: 0, origin: 0 };

export function compareStamps(a: Stamp, b: Stamp): number {
  return a.time - b.time || a.origin - b.origin;
}

export function laterStamp(a: Stamp, b: Stamp): Stamp {
  return compareStamps(a, b) < 0 ? b : a;
}

export function writeStamp(writer: Writer, stamp: Stamp): void {
  writer.f64(stamp.time).f64(stamp.origin);
}

export function readStamp(reader: Reader): Stamp {
  return { time: reader.whole(), origin: reader.whole() };
}

/** An origin's hybrid clock: it follows wall time, never repeats and never goes back. */
export class Stamper {
  private readonly origin: number;
  private time = 0;

  constructor(
    private readonly clock: Clock,
    random: Random,
  ) {
    this.origin = randomNumericId(random);
  }

  next(aboveTime: number): Stamp {
    this.time = Math.max(this.time + 1, aboveTime + 1, Math.floor(this.clock.now()) * TICKS_PER_MS);
    return { time: this.time, origin: this.origin };
  }
}
