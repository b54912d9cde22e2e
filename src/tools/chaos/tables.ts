import type { Database } from "../../client/database.js";
import type { IndexRequest } from "../../ring/index-edits.js";
import type { TableRequest } from "../../ring/table-request.js";

/** Each is also the name of the table that the workload uses. */
export const TABLE_KINDS = ["quorum", "sloppy", "strong", "sorted", "sorted-strong"] as const;
export type TableKind = (typeof TABLE_KINDS)[number];

export const WORKLOAD_TABLES: Record<TableKind, TableRequest> = {
  quorum: {},
  sloppy: { sloppy: true },
  strong: { strong: true },
  sorted: { sort: "number" },
  "sorted-strong": { sort: "string", strong: true },
};

export const WORKLOAD_INDEXES = [
  { table: "quorum", field: "shelf" },
  { table: "quorum", field: "aisle", global: "hashed" },
  { table: "quorum", field: "price", type: "number" },
  { table: "quorum", field: "weight", type: "number", global: "ordered" },
  { table: "quorum", field: "byState", fields: ["state", "rank"] },
  { table: "quorum", field: "byDepot", fields: ["depot", "turn"], global: "hashed" },
  { table: "strong", field: "byState", fields: ["state", "rank"] },
  { table: "strong", field: "shelf" },
  { table: "strong", field: "price", type: "number" },
] as const;

/** A cluster that began in the middle of an upgrade has no compound index. */
export function indexesOf(db: Database): (typeof WORKLOAD_INDEXES)[number][] {
  const hasCompound = db.table("quorum").origin.map.tables.some(({ indexes }) => indexes.some(({ fields }) => fields));
  return WORKLOAD_INDEXES.filter((index) => hasCompound || !("fields" in index));
}

/** `quorums` is for the quorum table, which is still judged by the default promise, and `layout` for the others. */
export async function createWorkloadTables(
  db: Database,
  tables: readonly TableKind[],
  quorums: Pick<TableRequest, "r" | "w"> = {},
  layout: TableRequest = {},
): Promise<void> {
  for (const table of tables) {
    await db.createTable(table, table === "quorum" ? quorums : { ...WORKLOAD_TABLES[table], ...layout });
  }
  const indexes = WORKLOAD_INDEXES.filter(({ table }) => tables.includes(table));
  await Promise.all(
    indexes.map(({ table, field, ...request }) => db.table(table).createIndex(field, request as IndexRequest)),
  );
}
