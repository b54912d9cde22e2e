import type { Database } from "../../client/database.js";
import { closedLoop } from "./closed-loop.js";
import { Dataset } from "./dataset.js";
import type { Distribution } from "./distributions.js";
import { fixedRate, type PacedMeasurement } from "./fixed-rate.js";
import type { Measurement } from "./measurement.js";
import { withScratchTable } from "./scratch-table.js";
import { tableStore } from "./table-store.js";
import { requestOf, WORKLOADS, type WorkloadName } from "./workloads.js";

export interface BenchSettings {
  readonly workloads: readonly WorkloadName[];
  /** Each workload's own, unless given. */
  readonly distribution: Distribution | undefined;
  readonly items: number;
  readonly valueBytes: number;
  readonly callers: number;
  readonly durationMs: number;
  /** Requests a second. Without it, the loop is closed. */
  readonly rate: number | undefined;
  readonly strong: boolean;
}

export interface BenchResult {
  readonly workload: WorkloadName;
  readonly distribution: Distribution;
  /** Only its failures matter. */
  readonly warmUp: Measurement;
  readonly measurement: Measurement | PacedMeasurement;
}

export interface BenchWatcher {
  loading(table: string, done: number): void;
  measured(result: BenchResult): void;
}

const MAX_WARM_UP_MS = 500;

/** Runs the workloads in turn. Once `signal` aborts, it reports no more, and only cleans up. */
export async function runBench(
  db: Database,
  settings: BenchSettings,
  watcher: BenchWatcher,
  signal: AbortSignal,
): Promise<void> {
  const { items, valueBytes, callers, durationMs, rate, strong } = settings;

  const measure = async (workload: WorkloadName, data: Dataset): Promise<BenchResult> => {
    const distribution = settings.distribution ?? WORKLOADS[workload].distribution;
    const request = requestOf(workload, data, distribution);
    const run = (ms: number): Promise<Measurement> =>
      rate === undefined
        ? closedLoop(request, { callers, durationMs: ms, signal })
        : fixedRate(request, { callers, durationMs: ms, signal, perSecond: rate });
    const warmUp = await run(Math.min(MAX_WARM_UP_MS, durationMs));
    return { workload, distribution, warmUp, measurement: await run(durationMs) };
  };

  // Only E scans. The others get a hashed table, as users would.
  for (const ordered of [false, true]) {
    const workloads = settings.workloads.filter((name) => (name === "e") === ordered);
    if (workloads.length === 0 || signal.aborted) continue;
    await withScratchTable(db, { strong, ordered }, async (table) => {
      const data = new Dataset(tableStore(table, { strong }), items, valueBytes);
      await data.load(signal, (done) => watcher.loading(table.name, done));
      for (const workload of workloads) {
        const result = await measure(workload, data);
        if (signal.aborted) return;
        watcher.measured(result);
      }
    });
  }
}
