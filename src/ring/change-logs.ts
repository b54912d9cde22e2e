// A table with the option `changes` has its log in a hidden strong table. A table's id is the epoch that made it, so
// the log comes an epoch after the option.
import { type ClusterMap, LOG_PREFIX, type Table } from "./cluster-map.js";
import { newHiddenTable } from "./hidden-tables.js";
import { editRanges, nextMap, withTables } from "./next-map.js";
import { overlaps, type Span, tableSpan } from "./position.js";
import { isStaged } from "./staging.js";
import { optionsFor } from "./table-request.js";

export interface ChangeLog {
  /** The id of its hidden table. */
  readonly id: number;
  readonly shards: number;
  /** The table whose changes it holds. */
  readonly table: Table;
}

export function isLog({ name }: Table): boolean {
  return name.startsWith(LOG_PREFIX);
}

export function logOf({ tables }: ClusterMap, table: Table): ChangeLog | undefined {
  const { changeShards: shards } = table.options;
  const own = shards && tables.find((other) => other.indexOf === table.id && isLog(other));
  return own ? { id: own.id, shards, table } : undefined;
}

export function logsOf(map: ClusterMap): ChangeLog[] {
  return map.tables.flatMap((table) => logOf(map, table) ?? []);
}

/** What a restore loads is not a change, so its table gets a log only with its real name. */
export function awaitingLog(map: ClusterMap): Table | undefined {
  return map.tables.find((table) => table.options.changes !== undefined && !isStaged(table) && !logOf(map, table));
}

/** Makes one missing log. The new generation stops an owner that has not heard of it from committing unlogged writes. */
export function provideLog(map: ClusterMap): ClusterMap | undefined {
  const table = awaitingLog(map);
  if (!table) return undefined;
  const { replicas, partitioning, ranges } = table.options;
  const options = optionsFor({ strong: true, replicas, partitioning, ranges });
  const log = newHiddenTable(map, LOG_PREFIX + table.name, options, table);
  const fenced = editRanges([table], (range) => ({ ...range, generation: log.id }));
  return nextMap(map, { tables: [...map.tables.flatMap((other) => (other === table ? fenced : other)), log] });
}

/**
 * The tables without the logs that a loss in these spans makes untrue. Such a log may lack changes, or hold some that
 * its table has lost. A new one takes its place, so consumers are told, and do not go on with a wrong copy.
 */
export function withoutLogsOver(map: ClusterMap, spans: readonly Span[]): readonly Table[] {
  const isHit = (id: number): boolean => spans.some((span) => overlaps(span, tableSpan(id)));
  const ended = logsOf(map).filter(({ id, table }) => isHit(id) || isHit(table.id));
  return ended.length === 0 ? map.tables : map.tables.filter((table) => !ended.some(({ id }) => id === table.id));
}

export function endLogsOver(map: ClusterMap, spans: readonly Span[]): ClusterMap | undefined {
  return withTables(map, withoutLogsOver(map, spans));
}
