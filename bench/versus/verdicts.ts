import { etcd } from "./etcd.js";
import { redis } from "./redis.js";
import { type Cell, type Figure, flawsOf, medianOf, printRow } from "./results.js";
import { ringlet } from "./ringlet.js";
import type { System } from "./system.js";

/** Ringlet's figure over the rival's: at least this for a rate, and at most this for a latency. */
type Target = [name: string, Cell["workload"], Cell["load"], Figure, rival: System, must: number, goal?: number];

const TARGETS: readonly Target[] = [
  ["Puts, 256 callers", "put", 256, "perSecond", redis, 1.1, 1.5],
  ["YCSB A", "a", 256, "perSecond", redis, 1, 1.3],
  ["YCSB B", "b", 256, "perSecond", redis, 0.8, 1],
  ["YCSB F", "f", 256, "perSecond", redis, 0.6, 1],
  ["Gets, 256 callers", "get", 256, "perSecond", redis, 0.85, 1.1],
  ["Puts, 1 caller", "put", 1, "perSecond", redis, 0.9, 1.1],
  ["Puts, 32 callers", "put", 32, "perSecond", redis, 1, 1.5],
  ["One caller's median put latency", "put", 1, "medianMs", etcd, 0.5, 0.25],
  ["Puts, 256 callers", "put", 256, "perSecond", etcd, 8],
  ["Gets, 256 callers", "get", 256, "perSecond", etcd, 15],
  ["p99 of puts at a fixed rate", "put", "paced", "p99Ms", redis, 1.2, 0.5],
  ["p99 of YCSB A at a fixed rate", "a", "paced", "p99Ms", redis, 1.2, 0.5],
];

/** Judges the targets that these cells measure. Fails the process if one that must be reached is not. */
export function printVerdicts(cells: readonly Cell[]): void {
  const rows = TARGETS.flatMap(([name, workload, load, figure, rival, must, goal]) => {
    const runs = cells.find((cell) => cell.workload === workload && cell.load === load)?.runs;
    const [ours, theirs] = [runs?.get(ringlet), runs?.get(rival)];
    if (!ours || !theirs) return [];
    const ratio = medianOf(ours, figure) / medianOf(theirs, figure);
    const isRate = figure === "perSecond";
    // A rival that only fell behind has lost fairly. One that failed requests was not measured.
    const isSound = flawsOf(ours).length === 0 && theirs.every(({ errors }) => errors === 0);
    const meets = (bound: number): boolean => isSound && (isRate ? ratio >= bound : ratio <= bound);
    const verdict = (bound: number): string => `${isRate ? "≥" : "≤"} ${bound}×: ${meets(bound) ? "met" : "MISSED"}`;
    if (!meets(must)) process.exitCode = 1;
    const measured = `${ratio.toFixed(2)}×${isSound ? "" : ", void: see the remarks"}`;
    return [[name, rival.name, measured, verdict(must), goal ? verdict(goal) : ""]];
  });
  if (rows.length === 0) return;
  console.log();
  printRow("Target", "Against", "Measured", "Must reach", "Goal");
  printRow("---", "---", "--:", "---", "---");
  for (const row of rows) printRow(...row);
}
