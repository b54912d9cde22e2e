// A restore loads each table under a hidden name, and then gives all of them their real names in one epoch. Only the
// name marks a table as staged, since a peer drops any field of the map that its release does not know.
import { invalid, RingletError } from "../base/errors.js";
import { type ClusterMap, LOCKS_TABLE, STAGED_NAME, type Table } from "./cluster-map.js";
import { entriesName } from "./index-edits.js";
import { nextMap } from "./next-map.js";
import { checkTableName, checkUnprotected } from "./table-request.js";

export interface Swap {
  /** The id of the staged table. */
  readonly staged: number;
  readonly name: string;
  /** The id of the table that the caller saw under `name`, if any. No other is destroyed. */
  readonly replaces?: number | undefined;
}

/** `run` is one restore's random id, so that two restores never write to one table. */
export function stagedName(run: string, number: number): string {
  return `ringlet-restore-${run}-${number}`;
}

export function isStaged({ name }: Pick<Table, "name">): boolean {
  return STAGED_NAME.test(name);
}

export function stagedTables({ tables }: ClusterMap): Table[] {
  return tables.filter(isStaged);
}

export function isSwapped({ tables }: ClusterMap, swaps: readonly Swap[]): boolean {
  return swaps.every(({ staged, name }) => tables.some((table) => table.id === staged && table.name === name));
}

/** Does all of the swaps or none. Each table keeps its id, so the versions and cursors of those replaced fit nothing. */
export function swapTables(map: ClusterMap, swaps: readonly Swap[]): ClusterMap | undefined {
  if (isSwapped(map, swaps)) return undefined;
  return nextMap(map, { tables: swaps.reduce(swapped, map.tables) });
}

function swapped(tables: readonly Table[], { staged, name, replaces }: Swap): readonly Table[] {
  if (isStaged({ name: checkTableName(name) }) || name === LOCKS_TABLE) throw invalid(`The name ${name} is reserved`);
  const incoming = tables.find((table) => table.id === staged && isStaged(table));
  if (!incoming) throw new RingletError("no-such-table", `The staged copy of ${name} was dropped`);
  const outgoing = tables.find((table) => table.name === name);
  if (outgoing && outgoing.id !== replaces) throw invalid(`Another table was named ${name} during the restore`);
  if (outgoing) checkUnprotected(outgoing);
  const rename = (table: Table): Table => {
    const index = incoming.indexes.find(({ id }) => id === table.id);
    if (index) return { ...table, name: entriesName(name, index) };
    return table === incoming ? { ...table, name } : table;
  };
  return tables.filter(({ id, indexOf = id }) => indexOf !== outgoing?.id).map(rename);
}
