// A hidden table is placed, repaired and moved like any other, but no user can list or name it. Its `indexOf` is the
// table that it belongs to, with which it is dropped. Clients of release 0.1.0 hide every table that has that field.
import { type ClusterMap, DECISIONS_TABLE, mostReplicas, type Table, type TableOptions } from "./cluster-map.js";
import { checkFeature, TRANSACTIONS } from "./features.js";
import { newTable } from "./map-edits.js";
import { nextMap } from "./next-map.js";
import { optionsFor } from "./table-request.js";

/** For the next epoch. With no `parent` it belongs to itself, and so is never dropped. */
export function newHiddenTable(map: ClusterMap, name: string, options: TableOptions, parent?: Table): Table {
  const id = map.epoch + 1;
  return { ...newTable(id, name, options, map.members), indexOf: parent?.id ?? id };
}

export function decisionsTableOf({ tables }: ClusterMap): Table | undefined {
  return tables.find(({ name }) => name === DECISIONS_TABLE);
}

/** The first transaction makes it. */
export function provideDecisionsTable(map: ClusterMap): ClusterMap | undefined {
  checkFeature(map, TRANSACTIONS, []);
  if (decisionsTableOf(map)) return undefined;
  const options = optionsFor({ strong: true, replicas: mostReplicas(map.tables) });
  return nextMap(map, { tables: [...map.tables, newHiddenTable(map, DECISIONS_TABLE, options)] });
}
