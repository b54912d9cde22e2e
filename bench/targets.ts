import { printTable } from "../src/cli/terminal.js";

interface Timing {
  readonly name: string;
  readonly times: readonly number[];
  readonly limitMs?: number;
  readonly judgedBy?: "median" | "worst";
}

export function median(times: readonly number[]): number {
  return times.toSorted((a, b) => a - b)[times.length >> 1] as number;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/** Fails the process if any timing misses its limit. */
export function showTargets(timings: readonly Timing[]): void {
  const rows = timings.map(({ name, times, limitMs, judgedBy = "worst" }) => {
    const figures = { median: median(times), worst: Math.max(...times) };
    const isMissed = limitMs !== undefined && figures[judgedBy] > limitMs;
    if (isMissed) process.exitCode = 1;
    const verdict = limitMs ? `${judgedBy} within ${Math.round(limitMs)}: ${isMissed ? "MISSED" : "met"}` : "";
    return [name, times.length, Math.round(figures.median), Math.round(figures.worst), verdict];
  });
  printTable([["", "RUNS", "MEDIAN MS", "WORST MS", "TARGET"], ...rows]);
}
