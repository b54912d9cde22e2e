import { isDeepStrictEqual } from "node:util";
import type { Database } from "../client/database.js";
import { DEFAULT_TABLE } from "../ring/cluster-map.js";
import { keyAt } from "../ring/keys.js";
import { majority } from "../ring/quorum.js";
import { TOMBSTONE } from "../storage/content.js";
import { definitionOf } from "./backup.js";
import { type Definition, readBackup } from "./backup-file.js";
import { scanWhole } from "./export.js";
import { Loader } from "./loader.js";
import type { Bytes } from "./text.js";

export interface RestorePlan {
  readonly definitions: readonly Definition[];
  readonly items: number;
  /** Tables of the cluster whose items or definition would be destroyed. */
  readonly inTheWay: readonly string[];
}

/** Reads and checks the whole file, and writes nothing. */
export async function planRestore(db: Database, input: Bytes): Promise<RestorePlan> {
  const definitions = new Set<Definition>();
  let items = 0;
  for await (const { definition, entries } of readBackup(input)) {
    definitions.add(definition);
    items += entries.length;
  }
  const inTheWay: string[] = [];
  for (const existing of await db.userTables()) {
    const wanted = [...definitions].find(({ table }) => table === existing.name);
    if (!wanted) continue;
    const differs =
      existing.name !== DEFAULT_TABLE && !isDeepStrictEqual(definitionOf(existing).options, wanted.options);
    const hasItems = (await db.table(existing.name).scan({ limit: 1, raw: true }).toArray()).length > 0;
    if (differs || hasItems) inTheWay.push(existing.name);
  }
  return { definitions: [...definitions], items, inTheWay };
}

/** Makes each table of the backup just what it was. Tables that the backup does not have are left alone. */
export async function restore(
  db: Database,
  input: Bytes,
  plan: RestorePlan,
  onProgress: (items: number) => void,
): Promise<void> {
  // Alters nothing, but needs an admin token. Without one, `default` would be emptied and the restore refused only then.
  await db.alterTable(DEFAULT_TABLE, {});
  for (const definition of plan.definitions) await prepare(db, definition, plan.inTheWay.includes(definition.table));
  const loader = new Loader();
  try {
    for await (const { definition, entries } of readBackup(input)) {
      await loader.add(db.table(definition.table), entries);
      onProgress(loader.written);
    }
  } finally {
    await loader.finish();
  }
  for (const { table, indexes } of plan.definitions) {
    for (const { field, ...options } of indexes) await db.table(table).createIndex(field, options);
  }
}

async function prepare(db: Database, { table: name, options }: Definition, isInTheWay: boolean): Promise<void> {
  const table = db.table(name);
  if (name !== DEFAULT_TABLE) {
    if (isInTheWay) await db.dropTable(name);
    await db.createTable(name, options);
  }
  for (const { field } of await table.listIndexes()) await table.dropIndex(field);
  if (name !== DEFAULT_TABLE) return;
  // This table cannot be dropped, so it is emptied and altered.
  if (isInTheWay) await deleteAll(db, name);
  const now = (await db.userTables()).find((existing) => existing.name === name)?.options;
  const { replicas = 1, sloppy, splitSize } = options;
  // A quorum that has been set cannot be unset, only put back to a majority.
  const quorum = (kind: "r" | "w"): number | undefined => options[kind] ?? (now?.[kind] && majority(replicas));
  await db.alterTable(name, { replicas, sloppy, splitSize, r: quorum("r"), w: quorum("w") });
}

async function deleteAll(db: Database, name: string): Promise<void> {
  const listing = scanWhole(db, await db.describeTable(name));
  const table = db.table(name);
  const loader = new Loader();
  for await (const { key } of listing.presented(({ position }, layout) => keyAt(layout, position))) {
    await loader.add(table, [{ line: 0, key, contents: [TOMBSTONE] }]);
  }
  await loader.finish();
}
