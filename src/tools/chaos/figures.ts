import { type Operation, wasAnswered } from "./history.js";
import { type Episode, type Period, periodsOf } from "./periods.js";
import type { FaultKind } from "./schedule.js";

export interface Figures {
  readonly operations: number;
  /** The fraction that got an answer. This and the latencies are absent where there is nothing to measure. */
  readonly availability: number | undefined;
  /** Of the answered operations. */
  readonly p50Ms: number | undefined;
  readonly p99Ms: number | undefined;
  readonly maxMs: number | undefined;
}

/** Over some periods. The rates are absent if those took no time. */
export interface Rates {
  readonly lastedMs: number;
  readonly answeredPerSecond: number | undefined;
  readonly failedPerSecond: number | undefined;
}

export interface FaultFigures extends Figures, Rates {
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

export function ratesOf(periods: readonly Period[]): Rates {
  const lastedMs = periods.reduce((sum, { start, end }) => sum + end - start, 0);
  const counted = periods.flatMap(({ operations }) => operations).filter(({ cancelled }) => !cancelled);
  const answered = counted.filter(wasAnswered).length;
  const rate = (count: number): number | undefined => (lastedMs > 0 ? (1000 * count) / lastedMs : undefined);
  return { lastedMs, answeredPerSecond: rate(answered), failedPerSecond: rate(counted.length - answered) };
}

export function figuresByFault(
  history: readonly Operation[],
  episodes: readonly Episode[],
  tables: readonly string[],
): FaultFigures[] {
  const periods = periodsOf(history, episodes);
  return [...new Set(periods.map(({ fault }) => fault))].map((fault) => {
    const alike = periods.filter((period) => period.fault === fault);
    const operations = alike.flatMap((period) => period.operations);
    return {
      fault,
      times: episodes.filter(({ kind }) => kind === fault).length,
      ...figuresOf(operations),
      ...ratesOf(alike),
      availabilityByTable: Object.fromEntries(
        tables.map((table) => [table, figuresOf(operations.filter((op) => op.table === table)).availability]),
      ),
    };
  });
}

/** Rounded down, so that 100% means that nothing failed. */
export function formatShare(share: number | undefined): string {
  return share === undefined ? "-" : `${Math.floor(share * 1000) / 10}%`;
}

export function formatMs(ms: number | undefined): string {
  return ms === undefined ? "-" : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}
