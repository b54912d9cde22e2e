/** Counts of latencies, in buckets that each reach 9% further than the last. Those of several peers add up. */
export type Latencies = number[];

const LEAST_MS = 2 ** -6;
const BUCKETS_PER_DOUBLING = 8;
/** The last reaches 16 s, and takes all that is slower. */
const BUCKETS = 20 * BUCKETS_PER_DOUBLING + 1;

export function noLatencies(): Latencies {
  return new Array<number>(BUCKETS).fill(0);
}

export function bucketOf(latencyMs: number): number {
  const exact = Math.log2(Math.max(LEAST_MS, latencyMs) / LEAST_MS) * BUCKETS_PER_DOUBLING;
  return Math.min(BUCKETS - 1, Math.ceil(exact));
}

export function addLatency(latencies: Latencies, latencyMs: number): void {
  (latencies[bucketOf(latencyMs)] as number)++;
}

export function sumLatencies(all: readonly Latencies[]): Latencies {
  return noLatencies().map((_, bucket) => all.reduce((sum, latencies) => sum + (latencies[bucket] ?? 0), 0));
}

/** In milliseconds, rounded up to its bucket. Undefined if nothing was counted. */
export function p99(latencies: Latencies): number | undefined {
  let left = 0.99 * latencies.reduce((sum, count) => sum + count, 0);
  if (left === 0) return undefined;
  const bucket = latencies.findIndex((count) => {
    left -= count;
    return left <= 0;
  });
  return LEAST_MS * 2 ** (bucket / BUCKETS_PER_DOUBLING);
}
