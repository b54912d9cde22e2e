import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { startEtcd } from "./etcd.js";
import { type Measurement, measure, type System, type Workload } from "./load.js";
import { startRedis } from "./redis.js";
import { startRinglet } from "./ringlet.js";

const STARTERS: Record<string, () => Promise<System>> = { ringlet: startRinglet, redis: startRedis, etcd: startEtcd };
const WARM_UP_SECONDS = 1;
/** Lets one system finish its flushes before the next is timed. */
const REST_MS = 500;

const options = new Command("npm run bench --")
  .description("Drives Ringlet, Redis Cluster and etcd in turn, and compares them")
  .option("--systems <list>", "", Object.keys(STARTERS).join())
  .option("--workloads <list>", "", "put,get,conditional-put,linearizable-get,hot-counter")
  .option("--callers <list>", "", "1,32,256")
  .option("--seconds <n>", "of each run", "4")
  .option("--runs <n>", "of each cell", "3")
  .parse()
  .opts<Record<"systems" | "workloads" | "callers" | "seconds" | "runs", string>>();

const systems: System[] = [];
for (const name of options.systems.split(",")) {
  const start = STARTERS[name];
  if (!start) throw new Error(`There is no system ${name}`);
  systems.push(await start());
}

console.log(`${cpus().length} ${process.arch} cores, Node ${process.version}. Medians of ${options.runs} runs.\n`);
console.log("| Workload | Callers | System | Per second | Spread | Median ms | p99 ms | Ringlet ÷ it |");
console.log("| --- | --: | --- | --: | --: | --: | --: | --: |");
for (const workload of options.workloads.split(",") as Workload[]) {
  for (const callers of options.callers.split(",").map(Number))
    report(workload, callers, await runCell(workload, callers));
}
process.exit(0);

async function runCell(workload: Workload, callers: number): Promise<Map<string, Measurement[]>> {
  const results = new Map<string, Measurement[]>();
  for (let run = 0; run < Number(options.runs); run++) {
    for (const { name, workloads } of systems) {
      const request = await workloads[workload]?.();
      if (!request) continue;
      await sleep(REST_MS);
      if (run === 0) await measure(request, callers, WARM_UP_SECONDS);
      results.set(name, [...(results.get(name) ?? []), await measure(request, callers, Number(options.seconds))]);
    }
  }
  return results;
}

function report(workload: Workload, callers: number, results: Map<string, Measurement[]>): void {
  const ours = median(results.get("Ringlet") ?? [], "perSecond");
  const count = (value: number): string => Math.round(value).toLocaleString("en");
  for (const [name, runs] of results) {
    const rates = runs.map(({ perSecond }) => perSecond);
    const rate = median(runs, "perSecond");
    const spread = `${count(Math.min(...rates))}–${count(Math.max(...rates))}`;
    const latencies = [median(runs, "medianMs"), median(runs, "p99Ms")].map((ms) => ms.toFixed(2));
    const ratio = name === "Ringlet" || Number.isNaN(ours) ? "" : `${(ours / rate).toFixed(2)}×`;
    console.log(`| ${[workload, callers, name, count(rate), spread, ...latencies, ratio].join(" | ")} |`);
  }
}

function median(runs: Measurement[], field: keyof Measurement): number {
  return runs.map((run) => run[field]).sort((a, b) => a - b)[runs.length >> 1] ?? Number.NaN;
}
