import type { PacedMeasurement } from "../../src/tools/bench/fixed-rate.js";
import { describeFailures, type Measurement } from "../../src/tools/bench/measurement.js";
import { figure } from "../markdown.js";
import { median } from "../targets.js";
import type { System, Workload } from "./system.js";

export type Run = Measurement & Partial<PacedMeasurement>;
export type Figure = "perSecond" | "medianMs" | "p99Ms";

/** One workload under one load: so many callers in a closed loop, or a fixed rate. */
export interface Cell {
  readonly workload: Workload;
  readonly load: number | "paced";
  readonly runs: ReadonlyMap<System, readonly Run[]>;
}

const ms = (value: number): string => value.toFixed(2);

export function medianOf(runs: readonly Run[], name: Figure): number {
  return median(runs.map((run) => run[name]));
}

export function printRow(...cells: (string | number)[]): void {
  console.log(`| ${cells.join(" | ")} |`);
}

export function printHeading(): void {
  const columns = ["Per second", "Spread", "Median ms", "p99 ms", "p99 spread", "Ringlet ÷ it"];
  printRow("Workload", "Load", "System", ...columns, "Remarks");
  printRow("---", "---", "---", ...columns.map(() => "--:"), "---");
}

/** The ratio is of rates in a closed loop, and of p99 at a fixed rate. */
export function printCell({ workload, load, runs }: Cell, systems: readonly System[], ours: System): void {
  const compared: Figure = load === "paced" ? "p99Ms" : "perSecond";
  const asked = [...runs.values()][0]?.[0]?.askedPerSecond;
  const loadText = asked ? `${figure(asked)} a second` : `${load} ${load === 1 ? "caller" : "callers"}`;
  for (const system of systems) {
    const [own, ourRuns] = [runs.get(system), runs.get(ours)];
    const labels = [workload.length === 1 ? `YCSB ${workload.toUpperCase()}` : workload, loadText, system.name];
    if (!own) {
      printRow(...labels, "", "", "", "", "", "", `Cannot: ${system.cannot[workload]}`);
      continue;
    }
    const spread = (name: Figure, format: (value: number) => string): string =>
      [Math.min, Math.max].map((pick) => format(pick(...own.map((run) => run[name])))).join("–");
    printRow(
      ...labels,
      figure(medianOf(own, "perSecond")),
      spread("perSecond", figure),
      ms(medianOf(own, "medianMs")),
      ms(medianOf(own, "p99Ms")),
      spread("p99Ms", ms),
      ourRuns && system !== ours ? `${(medianOf(ourRuns, compared) / medianOf(own, compared)).toFixed(2)}×` : "",
      flawsOf(own).join("; "),
    );
  }
}

export function flawsOf(runs: readonly Run[]): string[] {
  const behind = runs.filter(({ rateKept }) => rateKept === false).length;
  return [...runs.flatMap(describeFailures), ...(behind > 0 ? [`fell behind the rate in ${behind} runs`] : [])];
}
