import { setTimeout as sleep } from "node:timers/promises";

export interface Watchable {
  put(key: string, value: string): Promise<unknown>;
  /** Resolves once it is watching. */
  watch(key: string, onValue: (value: string) => void): Promise<void>;
  close(): Promise<void>;
}

interface Spread {
  readonly median: number;
  readonly p99: number;
}

export interface Arrivals {
  readonly perSecond: number;
  /** 0 for a write that arrived before its acknowledgement. */
  readonly fromAck: Spread;
  readonly fromSend: Spread;
}

interface Write {
  readonly number: number;
  readonly sentAt: number;
  ackedAt: number;
  arrivedAt: number;
}

const PER_SECOND = 1000;
const WARM_UP_MS = 1500;
const LAST_ARRIVAL_MS = 5000;
const VALUE_BYTES = 100;

/** Writes at a fixed rate to keys that are all watched. A write that is skipped arrives with the one that replaces it. */
export async function timeArrivals(store: Watchable, keyCount: number, durationMs: number): Promise<Arrivals> {
  const keyOf = (at: number): string => `key-${keyCount}-${at}`;
  const awaited = Array.from({ length: keyCount }, (): Write[] => []);
  for (const [at, waiting] of awaited.entries()) {
    await store.watch(keyOf(at), (value) => {
      while (waiting[0] && waiting[0].number <= Number(value)) (waiting.shift() as Write).arrivedAt = performance.now();
    });
  }
  const writes: Write[] = [];
  const acks: Promise<unknown>[] = [];
  const put = (write: Write): Promise<unknown> =>
    store.put(keyOf(write.number % keyCount), String(write.number).padEnd(VALUE_BYTES));
  const startedAt = performance.now();
  for (let elapsedMs = 0; elapsedMs < WARM_UP_MS + durationMs; elapsedMs = performance.now() - startedAt) {
    while (writes.length < (elapsedMs * PER_SECOND) / 1000) {
      const write = { number: writes.length, sentAt: performance.now(), ackedAt: 0, arrivedAt: 0 };
      writes.push(write);
      awaited[write.number % keyCount]?.push(write);
      acks.push(put(write).then(() => Object.assign(write, { ackedAt: performance.now() })));
    }
    await sleep(1);
  }
  await Promise.all(acks);
  const endedAt = performance.now();
  while (awaited.some(({ length }) => length > 0)) {
    if (performance.now() - endedAt > LAST_ARRIVAL_MS) throw new Error("A key's last write never arrived");
    await sleep(10);
  }
  await store.close();
  const timed = writes.filter(({ sentAt }) => sentAt >= startedAt + WARM_UP_MS);
  return {
    perSecond: (1000 * timed.length) / (endedAt - startedAt - WARM_UP_MS),
    fromAck: spreadOf(timed.map(({ arrivedAt, ackedAt }) => Math.max(arrivedAt - ackedAt, 0))),
    fromSend: spreadOf(timed.map(({ arrivedAt, sentAt }) => arrivedAt - sentAt)),
  };
}

function spreadOf(times: readonly number[]): Spread {
  const sorted = times.toSorted((a, b) => a - b);
  const at = (share: number): number => sorted[Math.floor(share * sorted.length)] as number;
  return { median: at(0.5), p99: at(0.99) };
}
