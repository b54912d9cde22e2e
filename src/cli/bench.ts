import { invalid } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import { formatDuration, formatSize, parseDuration, parseSize } from "../base/units.js";
import type { Database } from "../client/database.js";
import type { PacedMeasurement } from "../tools/bench/fixed-rate.js";
import { describeFailures } from "../tools/bench/measurement.js";
import { type BenchResult, type BenchSettings, type BenchWatcher, runBench } from "../tools/bench/run.js";
import { withTemporaryCluster } from "../tools/bench/temporary-cluster.js";
import { describeMix, WORKLOADS, type WorkloadName } from "../tools/bench/workloads.js";
import { withCluster } from "./connection.js";
import { EXIT_OTHER } from "./failure.js";
import type { ClusterFlags } from "./flags.js";
import { bar, Progress } from "./progress.js";
import { stopRequested } from "./stop-request.js";
import { counted, note, print, printJson } from "./terminal.js";

export interface BenchFlags extends Partial<ClusterFlags>, Partial<BenchSettings> {
  readonly peers: number;
  readonly valueSize: string;
  readonly duration: string;
}

const DEFAULT_ITEMS = 100_000;
const DEFAULT_DATA_BYTES = 100 * 2 ** 20;
const DEFAULT_CALLERS = 64;
const DEFAULT_PACED_CALLERS = 1024;
const SHORTEST_MS = 100;
/** Rows are printed as they come, so the columns cannot be fitted to them. Negative widths align to the left. */
const COLUMNS = {
  WORKLOAD: -8,
  MIX: -31,
  KEYS: -7,
  "PER SECOND": 10,
  "MEDIAN MS": 9,
  "P99 MS": 7,
  "P99.9 MS": 8,
  "MAX MS": 7,
  ERRORS: 6,
};

export async function bench(flags: BenchFlags): Promise<void> {
  const { peer, peers, json } = flags;
  const settings = settingsOf(flags);
  const stopping = new AbortController();
  void stopRequested().then(() => stopping.abort());

  const place = peer
    ? `a scratch table at ${peer}`
    : `a temporary cluster of ${counted(peers, "peer")} on this machine`;
  note(`Measuring ${place}: ${describeSettings(settings)}`);
  if (!peer && process.env.RINGLET_PEER) note("bench ignores RINGLET_PEER. To load that cluster, name it with --peer.");
  const run = (db: Database): Promise<void> => runBench(db, settings, watcherOf(settings, json), stopping.signal);
  await (peer ? withCluster({ ...flags, peer }, run) : withTemporaryCluster(peers, run));
  if (!stopping.signal.aborted) return;
  note(`Stopped early. The ${peer ? "scratch table" : "temporary cluster"} is gone.`);
  process.exitCode = EXIT_OTHER;
}

function settingsOf({ workloads, distribution, items, callers, rate, strong, ...flags }: BenchFlags): BenchSettings {
  const valueBytes = parseSize(flags.valueSize, "--value-size");
  if (valueBytes < 1 || valueBytes > MAX_VALUE_BYTES) throw invalid("--value-size must be from 1B to 1MiB");
  const durationMs = parseDuration(flags.duration, "--duration");
  if (durationMs < SHORTEST_MS) throw invalid(`--duration must be at least ${SHORTEST_MS}ms`);
  return {
    workloads: workloads ?? (Object.keys(WORKLOADS) as WorkloadName[]),
    distribution,
    items: items ?? Math.min(DEFAULT_ITEMS, Math.floor(DEFAULT_DATA_BYTES / valueBytes)),
    valueBytes,
    callers: callers ?? (rate ? DEFAULT_PACED_CALLERS : DEFAULT_CALLERS),
    durationMs,
    rate,
    strong: strong ?? false,
  };
}

function describeSettings({ items, valueBytes, strong, callers, rate, durationMs }: BenchSettings): string {
  const data = `${counted(items, "item")} of ${formatSize(valueBytes)} in a ${strong ? "strong" : "quorum"} table`;
  const load = rate ? `${counted(rate, "request")} a second` : counted(callers, "caller");
  return `${data}, ${load}, ${formatDuration(durationMs)} a workload`;
}

function watcherOf(settings: BenchSettings, json: boolean | undefined): BenchWatcher {
  const { workloads: _, distribution: __, ...shared } = settings;
  const progress = new Progress();
  let hasHeading = false;
  return {
    loading: (table, done) => progress.show([`Loading ${table} ${bar(done, settings.items)}`]),
    measured(result) {
      const { warmUp, measurement, ...names } = result;
      progress.clear();
      if (json) printJson({ ...names, ...shared, ...measurement });
      else print(...(hasHeading ? [] : [row(Object.keys(COLUMNS))]), row(cellsOf(result)));
      hasHeading = true;
      const flaws = [
        ...describeFailures(warmUp).map((failure) => `In the warm-up, ${failure}`),
        ...describeFailures(measurement),
        ...("rateKept" in measurement ? shortfallOf(measurement) : []),
      ];
      note(...flaws.map((flaw) => `  ${result.workload}: ${flaw}`));
      if (flaws.length > 0) process.exitCode = EXIT_OTHER;
    },
  };
}

function cellsOf({ workload, distribution, measurement }: BenchResult): string[] {
  const { perSecond, medianMs, p99Ms, p999Ms, maxMs, errors } = measurement;
  const latencies = [medianMs, p99Ms, p999Ms, maxMs].map((ms) => (Number.isNaN(ms) ? "-" : ms.toFixed(2)));
  const count = (value: number): string => Math.round(value).toLocaleString("en-US");
  return [workload, describeMix(workload), distribution, count(perSecond), ...latencies, count(errors)];
}

function row(cells: readonly string[]): string {
  return Object.values(COLUMNS)
    .map((width, at) => (width < 0 ? cells[at]?.padEnd(-width) : cells[at]?.padStart(width)))
    .join("  ");
}

function shortfallOf({ rateKept, unsent }: PacedMeasurement): string[] {
  if (rateKept) return [];
  const left = unsent > 0 ? `, and leave out ${counted(unsent, "request")} never sent` : "";
  return [`The rate was not kept, so these latencies are of a backlog${left}. Lower --rate, or raise --callers`];
}
