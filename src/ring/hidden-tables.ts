// A hidden table is placed, repaired and moved like any other, but no user can list or name it. Its `indexOf` is the
// table that it belongs to, with which it is dropped. Clients of release 0.1.0 hide every table that has that field.
import type { ClusterMap, Table, TableOptions } from "./cluster-map.js";
import { checkFeature, TRANSACTIONS } from "./features.js";
import { newTable } from "./map-edits.js";
import { nextMap } from "./next-map.js";
import { optionsFor } from "./table-request.js";

/** Holds the decisions and idempotency keys of transactions. No table that a user can name has a slash in it. */
export const DECISIONS_TABLE = "/transactions";

/** For the next epoch. With no `parent` it belongs to itself, and so is never dropped. */
export function newHiddenTable(map: ClusterMap, name: string, options: TableOptions, parent?: Table): Table {
  const id = map.epoch + 1;
  return { ...newTable(id, name, options, map.members), indexOf: parent?.id ?? id };
}

export function decisionsTableOf({ tables }: ClusterMap): Table | undefined {
  return tables.find(({ name }) => name === DECISIONS_TABLE);
}

/** Makes the table of decisions, or gives it more replicas: a commit must outlast whatever the items that it wrote do. */
export function provideDecisionsTable(map: ClusterMap): ClusterMap | undefined {
  checkFeature(map, TRANSACTIONS, []);
  const usual = optionsFor({ strong: true });
  const counts = map.tables.map(({ options }) => (options.strong ? options.replicas : 0));
  const options = { ...usual, replicas: Math.max(usual.replicas, ...counts) };
  const existing = decisionsTableOf(map);
  if (!existing) return nextMap(map, { tables: [...map.tables, newHiddenTable(map, DECISIONS_TABLE, options)] });
  if (existing.options.replicas === options.replicas) return undefined;
  return nextMap(map, { tables: map.tables.map((table) => (table === existing ? { ...table, options } : table)) });
}
