// The one rule that gives an operation its place in a run. The charts and the tables both use it, so they agree.
import type { Operation } from "./history.js";
import type { FaultKind } from "./schedule.js";

/** A fault as it happened, in the history's time. */
export interface Episode {
  readonly kind: FaultKind;
  readonly description: string;
  readonly start: number;
  readonly end: number;
}

/** One fault, or the calm between two. */
export interface Period {
  readonly fault: FaultKind | "none";
  readonly start: number;
  readonly end: number;
  readonly operations: Operation[];
}

/**
 * Divides the time for which the callers ran. An operation belongs to the first fault that it overlapped, or else to the
 * calm around it. The last reads belong to none.
 */
export function periodsOf(history: readonly Operation[], episodes: readonly Episode[]): Period[] {
  const operations = history.filter(({ final }) => !final);
  const lastStart = operations.reduce((last, { start }) => Math.max(last, start), episodes.at(-1)?.end ?? 0);
  const calm = (before: number): Period => ({
    fault: "none",
    start: episodes[before - 1]?.end ?? 0,
    end: episodes[before]?.start ?? lastStart,
    operations: [],
  });
  const periods = episodes.flatMap(({ kind, start, end }, at): Period[] => [
    calm(at),
    { fault: kind, start, end, operations: [] },
  ]);
  periods.push(calm(episodes.length));
  for (const op of operations) {
    const next = episodes.findIndex(({ end }) => op.start <= end);
    const episode = episodes[next];
    periods[episode ? 2 * next + Number(op.end >= episode.start) : periods.length - 1]?.operations.push(op);
  }
  return periods;
}

/** Equal parts of a period, each with the operations that began in it. The first also has those that ran into it. */
export function slicesOf({ fault, start, end, operations }: Period, shortestMs: number): Period[] {
  const count = Math.max(1, Math.floor((end - start) / shortestMs));
  const sliceMs = (end - start) / count;
  const slices = Array.from(
    { length: count },
    (_, at): Period => ({ fault, start: start + at * sliceMs, end: start + (at + 1) * sliceMs, operations: [] }),
  );
  for (const op of operations) {
    slices[op.start > start ? Math.min(count - 1, Math.floor((op.start - start) / sliceMs)) : 0]?.operations.push(op);
  }
  return slices;
}
