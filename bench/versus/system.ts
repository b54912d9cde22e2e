import type { Request } from "../../src/tools/bench/closed-loop.js";
import { Dataset, type Store } from "../../src/tools/bench/dataset.js";
import { requestOf, WORKLOADS, type WorkloadName } from "../../src/tools/bench/workloads.js";

export const STRONG_WORKLOADS = ["conditional-put", "linearizable-get", "hot-counter"] as const;
export type Workload = WorkloadName | (typeof STRONG_WORKLOADS)[number];

/** Loads the data, if it is not there yet, and gives the request to time. */
export type Preparation = (callers: number) => Promise<Request>;
export type Preparations = Partial<Record<Workload, Preparation>>;

export interface System {
  readonly name: string;
  /** The workloads that it cannot run, each with the reason. */
  readonly cannot: Partial<Record<Workload, string>>;
  start(): Promise<Preparations>;
  /** For work that goes on too gently to show as a busy machine. */
  isRewriting?(): boolean;
}

/** Of a Ringlet quorum table, and of Redis. */
export const ITEMS = 100_000;
/** Of etcd, which loads slowly, and of the strong table that is compared with it. */
export const FEW_ITEMS = 10_000;

/** Runs `prepare` the first time only. */
export function memoized<T>(prepare: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () => (result ??= prepare());
}

export async function loaded(store: Store, items: number): Promise<Dataset> {
  const data = new Dataset(store, items);
  await data.load();
  return data;
}

/** Puts, gets and YCSB's A to F. */
export function standardWorkloads(dataset: (name: WorkloadName, callers: number) => Promise<Dataset>): Preparations {
  const names = Object.keys(WORKLOADS) as WorkloadName[];
  return Object.fromEntries(
    names.map((name) => [name, async (callers: number) => requestOf(name, await dataset(name, callers))]),
  );
}

/** As YCSB does it, and the fastest way. Unlike Ringlet's `update`, it can lose a concurrent write. */
export function withPlainUpdates(store: Store): Store {
  return { ...store, readModifyWrite: async (key, change) => store.write(key, change(await store.read(key))) };
}

/** Each write is on condition of the version that the last one gave. Callers keep to keys of their own, so none fails. */
export function conditionalPuts(
  put: (key: string, value: string, ifVersion: string | undefined) => Promise<string>,
): Preparation {
  const versions = new Map<string, string>();
  const write = async (key: string, value: string): Promise<unknown> =>
    versions.set(key, await put(`if:${key}`, value, versions.get(key)));
  const dataset = memoized(() => loaded({ write, read: () => Promise.reject(new Error("It only writes")) }, FEW_ITEMS));
  return async (callers) => {
    const data = await dataset();
    const keysEach = Math.floor(FEW_ITEMS / callers);
    return (caller) => data.update(Math.floor(Math.random() * keysEach) * callers + caller);
  };
}
