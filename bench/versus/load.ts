export const VALUE = "v".repeat(100);

/** One request. A caller has one at a time, so its number can pick keys that no other caller touches. */
export type Request = (caller: number, callers: number) => Promise<unknown>;

export type Workload = "put" | "get" | "conditional-put" | "linearizable-get" | "hot-counter";

export interface System {
  readonly name: string;
  /** Each prepares its data and gives the request to time. */
  readonly workloads: Partial<Record<Workload, () => Promise<Request>>>;
}

export interface Measurement {
  readonly perSecond: number;
  readonly medianMs: number;
  readonly p99Ms: number;
}

export function keyName(index: number): string {
  return `user:${index}`;
}

export function anyKey(keys: number): string {
  return keyName(Math.floor(Math.random() * keys));
}

/** A uniform choice among the keys that are this caller's alone. */
export function ownKey(keys: number, caller: number, callers: number): string {
  return keyName(Math.floor(Math.random() * Math.floor(keys / callers)) * callers + caller);
}

export async function preload(keys: number, put: (key: string) => Promise<unknown>): Promise<void> {
  let next = 0;
  const caller = async (): Promise<void> => {
    while (next < keys) await put(keyName(next++));
  };
  await Promise.all(Array.from({ length: 256 }, caller));
}

/** Runs `prepare` the first time only. */
export function memoized<T>(prepare: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () => (result ??= prepare());
}

/** A get that found nothing, or something else, must not count as fast. */
export function checkValue(value: unknown): void {
  if (value !== VALUE) throw new Error(`A get returned ${value}`);
}

/** A closed loop: each caller sends its next request when the last is answered. Any failure ends the run. */
export async function measure(request: Request, callers: number, seconds: number): Promise<Measurement> {
  const latencies: number[] = [];
  const start = performance.now();
  const end = start + seconds * 1000;
  const caller = async (_: unknown, index: number): Promise<void> => {
    for (let sent = performance.now(); sent < end; ) {
      await request(index, callers);
      const answered = performance.now();
      latencies.push(answered - sent);
      sent = answered;
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  const perSecond = latencies.length / ((performance.now() - start) / 1000);
  const sorted = Float64Array.from(latencies).sort();
  const at = (fraction: number): number => sorted[Math.floor(sorted.length * fraction)] ?? Number.NaN;
  return { perSecond, medianMs: at(0.5), p99Ms: at(0.99) };
}
