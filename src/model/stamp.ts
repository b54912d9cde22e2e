import type { Reader, Writer } from "../base/bytes.js";
import type { Clock } from "../base/clock.js";
import { RingletError } from "../base/errors.js";
import { type Random, randomNumericId } from "../base/random.js";
import { REPLICATION_MS } from "../base/timings.js";

/** Names one write and orders it among others. Retries keep it. */
export interface Stamp {
  /** A hybrid logical clock's reading, in 1/1024 ms. */
  readonly time: number;
  readonly origin: number;
}

export const TICKS_PER_MS = 1024;
export const NO_STAMP: Stamp = { time: 0, origin: 0 };

const CENTURY_MS = 100 * 365 * 86_400_000;

/**
 * No later write could outrank a stamp near 2^53, so its key would freeze, and so would its range once a purge took that
 * time as its mark. Peers therefore refuse times above this limit. The limit moves with the clock, so there is soon room
 * above any stamp that it let in.
 */
export function highestCredibleTime(now: number): number {
  return (now + CENTURY_MS) * TICKS_PER_MS;
}

export function compareStamps(a: Stamp, b: Stamp): number {
  return a.time - b.time || a.origin - b.origin;
}

export function laterStamp(a: Stamp, b: Stamp): Stamp {
  return compareStamps(a, b) < 0 ? b : a;
}

export function writeStamp(writer: Writer, stamp: Stamp): Writer {
  return writer.f64(stamp.time).f64(stamp.origin);
}

export function readStamp(reader: Reader): Stamp {
  return { time: reader.whole(), origin: reader.whole() };
}

/** An origin's hybrid logical clock: it follows wall time, never repeats and never goes back. */
export class Stamper {
  private readonly origin: number;
  private time = 0;

  constructor(
    private readonly clock: Clock,
    random: Random,
  ) {
    this.origin = randomNumericId(random);
  }

  /** That of the last stamp that it gave. */
  get latestTime(): number {
    return this.time;
  }

  /** The clock never goes back, so following a time that peers refuse would fail all later writes. It throws instead. */
  next(aboveTime: number): Stamp {
    const now = this.clock.now();
    if (aboveTime > highestCredibleTime(now + REPLICATION_MS.stampLeeway)) {
      throw new RingletError("invalid", "The version is over 100 years ahead of this machine's clock");
    }
    this.time = Math.max(this.time + 1, aboveTime + 1, Math.floor(now) * TICKS_PER_MS);
    return { time: this.time, origin: this.origin };
  }
}
