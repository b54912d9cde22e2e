import { formatDuration } from "../../base/units.js";
import { figuresByFault, formatMs, formatShare } from "./figures.js";
import { describeViolation, type Violation } from "./history.js";
import type { ChaosResult, ChaosSettings } from "./run.js";
import { DEFAULT_RATE, FAULT_KINDS } from "./schedule.js";
import { TABLE_KINDS } from "./tables.js";

/** The arguments that inject the same faults again. */
export function replayArguments({ seed, peers, durationMs, rate, faults, tables, r, w }: ChaosSettings): string {
  return [
    `chaos --seed ${seed} --peers ${peers} --duration ${durationMs % 1000 === 0 ? `${durationMs / 1000}s` : `${durationMs}ms`}`,
    rate !== DEFAULT_RATE && `--rate ${rate}`,
    faults.join() !== FAULT_KINDS.join() && `--faults ${faults.join()}`,
    tables.join() !== TABLE_KINDS.join() && `--tables ${tables.join()}`,
    r && `--r ${r}`,
    w && `--w ${w}`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function headline({ passed, history, episodes, violations, problems, settings }: ChaosResult): string {
  const faults = `${episodes.length} fault${episodes.length === 1 ? "" : "s"}`;
  const scope = `${history.length.toLocaleString("en-US")} operations, ${faults}, seed ${settings.seed}`;
  if (passed) return `PASSED (${scope}): every promise held, and all replicas converged`;
  const found = [...byKind(violations)].map(([kind, alike]) => `${kind} (${alike.length})`);
  if (problems.length > 0) found.push("the cluster did not come through cleanly");
  return `FAILED (${scope}): ${found.join(", ")}`;
}

/** Every problem, and the shortest offending history of each kind of violation. */
export function findings({ violations, problems }: ChaosResult): string[] {
  return [...shortestOfEachKind(violations).map(describeViolation), ...problems];
}

export function shortestOfEachKind(violations: readonly Violation[]): Violation[] {
  return [...byKind(violations).values()].flatMap((alike) => alike.slice(0, 1));
}

export function faultTable({ history, episodes, settings: { tables } }: ChaosResult): string[][] {
  const rows = figuresByFault(history, episodes, tables).map((row) => [
    row.fault,
    row.times ? String(row.times) : "-",
    `${(row.lastedMs / 1000).toFixed(1)} s`,
    row.operations.toLocaleString("en-US"),
    row.answeredPerSecond?.toFixed(0) ?? "-",
    formatShare(row.availability),
    ...[row.p50Ms, row.p99Ms, row.maxMs].map(formatMs),
  ]);
  return [["fault", "times", "lasted", "operations", "answered/s", "answered", "p50", "p99", "max"], ...rows];
}

/** The share answered, for each fault and table. */
export function tableOfTables({ history, episodes, settings: { tables } }: ChaosResult): string[][] {
  const rows = figuresByFault(history, episodes, tables).map(({ fault, availabilityByTable }) => [
    fault,
    ...tables.map((table) => formatShare(availabilityByTable[table])),
  ]);
  return [["fault", ...tables], ...rows];
}

export function describeSettings({ peers, durationMs, tables, seed }: ChaosSettings): string {
  return `${peers} peers for ${formatDuration(durationMs)}, seed ${seed}, tables: ${tables.join(", ")}`;
}

function byKind(violations: readonly Violation[]): Map<string, Violation[]> {
  const kinds = [...new Set(violations.map(({ kind }) => kind))];
  return new Map(kinds.map((kind) => [kind, violations.filter((found) => found.kind === kind)]));
}
