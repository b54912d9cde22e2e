// The table of the DynamoDB workload. Its items are in a few partitions, and their sort keys name them.
import type { Database } from "../../../client/database.js";
import type { TableRequest } from "../../../ring/table-request.js";

export const TableName = "dynamodb";

export type Item = Partial<Record<string, { S?: string; N?: string; L?: { S: string }[] }>>;

/** Not by CreateTable, which cannot ask for few ranges. */
export async function createDynamoTable(db: Database, layout: TableRequest): Promise<void> {
  const [hash, range] = [{ name: "pk", type: "S" } as const, { name: "sk", type: "S" } as const];
  const dynamodb = { id: TableName, call: TableName, createdAt: 0, revision: 0, hash, range, indexes: [], tags: [] };
  await db.createTable(TableName, { ...layout, strong: true, sort: "string", dynamodb });
}

export function itemAt(key: string, sort: string): { TableName: string; Key: Item } {
  return { TableName, Key: { pk: { S: key }, sk: { S: sort } } };
}
