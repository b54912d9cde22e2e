import { type Operation, wasAnswered } from "./history.js";
import type { FaultKind } from "./schedule.js";

/** A fault as it happened, in the history's time. */
export interface Episode {
  readonly kind: FaultKind;
  readonly description: string;
  readonly start: number;
  readonly end: number;
}

export interface Figures {
  readonly operations: number;
  /** The fraction that got an answer. This and the latencies are absent where there is nothing to measure. */
  readonly availability: number | undefined;
  /** Of the answered operations. */
  readonly p50Ms: number | undefined;
  readonly p99Ms: number | undefined;
  readonly maxMs: number | undefined;
}

export interface FaultFigures extends Figures {
  readonly fault: FaultKind | "none";
  readonly times: number;
  readonly availabilityByTable: Readonly<Record<string, number | undefined>>;
}

export function figuresOf(all: readonly Pick<Operation, "start" | "end" | "outcome" | "cancelled">[]): Figures {
  const operations = all.filter(({ cancelled }) => !cancelled);
  const latencies = Float64Array.from(operations.filter(wasAnswered), ({ start, end }) => end - start).sort();
  const quantile = (share: number): number | undefined => latencies[Math.ceil(share * latencies.length) - 1];
  const { length } = operations;
  const availability = length > 0 ? latencies.length / length : undefined;
  return { operations: length, availability, p50Ms: quantile(0.5), p99Ms: quantile(0.99), maxMs: quantile(1) };
}

/** An operation counts towards the first fault that it overlapped. */
export function figuresByFault(
  history: readonly Operation[],
  episodes: readonly Episode[],
  tables: readonly string[],
): FaultFigures[] {
  const groups = new Map<FaultKind | "none", Operation[]>([["none", []]]);
  for (const { kind } of episodes) groups.set(kind, []);
  for (const op of history) {
    const episode = episodes.find(({ start, end }) => op.start <= end && op.end >= start);
    if (!op.final) groups.get(episode?.kind ?? "none")?.push(op);
  }
  return [...groups].map(([fault, operations]) => ({
    fault,
    times: episodes.filter(({ kind }) => kind === fault).length,
    ...figuresOf(operations),
    availabilityByTable: Object.fromEntries(
      tables.map((table) => [table, figuresOf(operations.filter((op) => op.table === table)).availability]),
    ),
  }));
}

/** Rounded down, so that 100% means that nothing failed. */
export function formatShare(share: number | undefined): string {
  return share === undefined ? "-" : `${Math.floor(share * 1000) / 10}%`;
}

export function formatMs(ms: number | undefined): string {
  return ms === undefined ? "-" : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}
