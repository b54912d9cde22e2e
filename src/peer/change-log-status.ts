import { counter, gauge, type Metric, type Sample } from "../base/metric.js";
import { CHANGES_MS } from "../base/timings.js";
import type { ChangeLogReport, Report, Status } from "../protocol/status.js";
import { logsOf } from "../ring/change-logs.js";
import type { ClusterMap } from "../ring/cluster-map.js";

type LogStatus = NonNullable<Status["changeLogs"]>[number];

export function describeLogs(map: ClusterMap, reports: readonly Report[]): LogStatus[] {
  const parts = reports.flatMap(({ changeLogs = [] }) => changeLogs);
  return logsOf(map).map(({ shards, table: { name, options } }) => {
    const own = parts.filter(({ table }) => table === name);
    const copies = Math.max(1, Math.min(options.replicas, own.length));
    const bytes = Math.round(own.reduce((sum, part) => sum + part.bytes, 0) / copies);
    const delayMs = Math.max(0, ...own.map((part) => part.delayMs));
    return { table: name, keeps: options.changes ?? "", shards, bytes, delayMs };
  });
}

export function logProblems(logs: readonly Pick<LogStatus, "table" | "delayMs">[] = []): string[] {
  return logs
    .filter(({ delayMs }) => delayMs > CHANGES_MS.maxDelay)
    .map(({ table, delayMs }) => `The log of changes of ${table} is ${Math.round(delayMs / 1000)} s behind`);
}

/** No problem by itself, since it outlasts its cause until the next trimming. */
export function logNotices(reports: readonly Report[]): string[] {
  const parts = reports.flatMap(({ changeLogs = [] }) => changeLogs);
  const tables = parts.filter(({ untrimmedMs }) => untrimmedMs > CHANGES_MS.maxDelay).map(({ table }) => table);
  return [...new Set(tables)].map(
    (table) =>
      `The log of changes of ${table} cannot be trimmed, and grows: bring back, or remove, any peer that is down`,
  );
}

export function logMetrics({ changeLogs = [] }: Report): Metric[] {
  const each = (field: Exclude<keyof ChangeLogReport, "table">, unit = 1): Sample[] =>
    changeLogs.map((log) => ({ labels: { table: log.table }, value: log[field] / unit }));
  return [
    gauge("change_log_bytes", "The size of this peer's part of a table's log of changes", each("bytes")),
    gauge("change_log_delay_seconds", "The longest that a change here has waited for its log", each("delayMs", 1000)),
    gauge("change_log_untrimmed_seconds", "How long the trimming of a log has kept failing", each("untrimmedMs", 1000)),
    counter("changes_total", "Changes of this peer's items that have reached their log", each("appended")),
  ];
}
