/** The upper bounds of the buckets. A last one takes the rest. */
export const BOUNDS_MS: readonly number[] = [0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000];

/** Durations since the process began, in the few round buckets that a monitoring system wants. */
export class Histogram {
  readonly counts: number[] = new Array(BOUNDS_MS.length + 1).fill(0);
  totalMs = 0;

  add(durationMs: number): void {
    const found = BOUNDS_MS.findIndex((bound) => durationMs <= bound);
    const bucket = found < 0 ? BOUNDS_MS.length : found;
    this.counts[bucket] = (this.counts[bucket] ?? 0) + 1;
    this.totalMs += durationMs;
  }
}
