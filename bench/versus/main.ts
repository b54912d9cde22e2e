import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { listOf, positiveNumber, wholeNumber } from "../../src/cli/flags.js";
import { closedLoop } from "../../src/tools/bench/closed-loop.js";
import { fixedRate } from "../../src/tools/bench/fixed-rate.js";
import { describeFailures } from "../../src/tools/bench/measurement.js";
import { etcd } from "./etcd.js";
import { redis } from "./redis.js";
import { type Cell, medianOf, printCell, printHeading, type Run } from "./results.js";
import { ringlet } from "./ringlet.js";
import { type Preparations, STRONG_WORKLOADS, type System, type Workload } from "./system.js";
import { printVerdicts } from "./verdicts.js";

const SYSTEMS = { ringlet, redis, etcd };
/** In the order that they run. D adds items and F leaves conflicts, so they follow the others on their table. */
const ROWS = ["put", "get", "paced-put", "a", "paced-a", "b", "c", "d", "e", "f", ...STRONG_WORKLOADS] as const;
const MANY_CALLERS = 256;
/** Under way at a fixed rate. More wait their turn, and the wait counts. */
const PACED_CALLERS = 2048;
/** Once for each workload, so that the client and the servers run compiled code. */
const WARM_UP_MS = 1000;
/** Once for each cell. */
const LEAD_IN_MS = 200;
const REST_STEP_MS = 100;
const MAX_REST_STEPS = 10;
const BUSY_CORES = 0.4;

interface Options {
  readonly systems?: (keyof typeof SYSTEMS)[];
  readonly workloads?: (typeof ROWS)[number][];
  readonly callers?: number[];
  readonly seconds?: number;
  readonly runs: number;
  readonly rate?: number;
}

const systemNames = Object.keys(SYSTEMS) as (keyof typeof SYSTEMS)[];
const options = new Command("npm run bench --")
  .description("Drives Ringlet, Redis Cluster and etcd in turn, and compares them")
  .option("--systems <list>", `some of ${systemNames.join(", ")}`, listOf(systemNames))
  .option("--workloads <list>", `some of ${ROWS.join(", ")}`, listOf(ROWS))
  .option("--callers <list>", "(default: 1,32,256 for put and get, or else 256)", (text) =>
    text.split(",").map(wholeNumber(1, 10_000)),
  )
  .option("--seconds <n>", "of each run (default: 1 to 8, and 10 when paced)", positiveNumber)
  .option("--runs <n>", "of each cell", wholeNumber(1, 99), 3)
  .option("--rate <n>", "a second, when paced (default: half of Ringlet's with 256 callers)", positiveNumber)
  .parse()
  .opts<Options>();

const systems = (options.systems ?? systemNames).map((name) => SYSTEMS[name]);
const started = new Map<System, Preparations>();
const warm = new Set<string>();
const cells: Cell[] = [];

console.log(
  `${cpus().length} ${process.arch} cores, Node ${process.version}. Runs of each row: ${options.runs}. Figures are their medians.\n`,
);
printHeading();
for (const row of options.workloads ?? ROWS) {
  if (row === "paced-put" || row === "paced-a") await comparePaced(row === "paced-put" ? "put" : "a");
  else {
    const usual = row === "put" || row === "get" ? [1, 32, MANY_CALLERS] : [MANY_CALLERS];
    for (const callers of options.callers ?? usual) await compare(row, systems, callers);
  }
}
printVerdicts(cells);
if (cells.some(({ runs }) => [...runs.values()].flat().some(({ errors }) => errors > 0))) process.exitCode = 1;
process.exit();

/** etcd is left out: its peak is far below this rate. */
async function comparePaced(workload: Workload): Promise<void> {
  const peak = async (): Promise<number> => {
    const known = cells.find((cell) => cell.workload === workload && cell.load === MANY_CALLERS)?.runs.get(ringlet);
    return medianOf(known ?? (await compare(workload, [ringlet], MANY_CALLERS)).get(ringlet) ?? [], "perSecond");
  };
  const rivals = systems.filter((system) => system !== etcd);
  await compare(workload, rivals, PACED_CALLERS, options.rate ?? Math.round((await peak()) / 2));
}

/** The systems take turns, so that whatever else the machine does falls on all. */
async function compare(workload: Workload, among: System[], callers: number, rate?: number): Promise<Cell["runs"]> {
  const load = rate === undefined ? callers : "paced";
  const runs = new Map<System, Run[]>();
  for (let round = 0; round < options.runs; round++) {
    for (const system of among.filter(({ cannot }) => !cannot[workload])) {
      if (!started.has(system)) started.set(system, await system.start());
      const prepare = started.get(system)?.[workload];
      if (!prepare) throw new Error(`${system.name} has no workload ${workload}`);
      if (!warm.has(system.name + workload)) {
        const warmUp = { callers: MANY_CALLERS, durationMs: WARM_UP_MS };
        checkWarmUp(system, await closedLoop(await prepare(MANY_CALLERS), warmUp));
        warm.add(system.name + workload);
      }
      const request = await prepare(callers);
      const run = (durationMs: number): Promise<Run> =>
        rate === undefined
          ? closedLoop(request, { callers, durationMs })
          : fixedRate(request, { callers, durationMs, perSecond: rate });
      if (round === 0) checkWarmUp(system, await run(LEAD_IN_MS));
      await rest();
      const measured = await run(1000 * (options.seconds ?? secondsFor(workload, load)));
      runs.set(system, [...(runs.get(system) ?? []), measured]);
    }
  }
  cells.push({ workload, load, runs });
  printCell({ workload, load, runs }, among, ringlet);
  return runs;
}

function checkWarmUp({ name }: System, warmUp: Run): void {
  for (const failure of describeFailures(warmUp)) console.error(`While ${name} warmed up, ${failure}`);
  if (warmUp.errors > 0) process.exitCode = 1;
}

/** Heavy writes run long enough to pay for Ringlet's flushes, and paced runs span a whole period of its repair. */
function secondsFor(workload: Workload, load: Cell["load"]): number {
  if (load === "paced") return 10;
  if (load === 1) return 2;
  if (workload !== "put") return 2;
  return load === MANY_CALLERS ? 8 : 4;
}

/** Lets one system finish its flushes and compactions before the next is timed. */
async function rest(): Promise<void> {
  const busyMs = (): number => cpus().reduce((sum, { times }) => sum + times.user + times.sys, 0);
  while (systems.some((system) => system.isRewriting?.())) await sleep(REST_STEP_MS);
  for (let step = 0; step < MAX_REST_STEPS; step++) {
    const before = busyMs();
    await sleep(REST_STEP_MS);
    if (busyMs() - before < BUSY_CORES * REST_STEP_MS) return;
  }
}
