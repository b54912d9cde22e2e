import { hash, randomUUID } from "node:crypto";
import { hasCode } from "../../base/errors.js";
import { tableNamed } from "../../ring/cluster-map.js";
import type { DynamoSchema } from "../../ring/dynamo-schema.js";
import type { TableRequest } from "../../ring/table-request.js";
import type { Call } from "../wire/call.js";
import { type DynamoTable, dynamoTableOf, latestTable } from "./table.js";

/** Each failure means that another change succeeded. Past this many, the caller is told that the table is in use. */
const MAX_ATTEMPTS = 32;

/** The same for each attempt at one call. */
export function uuidOf({ id }: Call): string {
  return id === undefined
    ? randomUUID()
    : hash("sha256", id).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}

/** Alters the table as `edit` says of its latest state. A retry of the call that made the latest change does nothing. */
export async function revise(
  call: Call,
  name: string,
  edit: (table: DynamoTable) => TableRequest & { readonly dynamodb: DynamoSchema },
): Promise<DynamoTable> {
  const { database, session } = call;
  const id = uuidOf(call);
  for (let attempt = 1; ; attempt++) {
    const table = await latestTable(session, name);
    if (table.schema.call === id) {
      // The first attempt may have ended before every peer had heard of a new stream.
      await database.alterTable(name, { changes: table.entry.options.changes });
      return table;
    }
    const { dynamodb, ...options } = edit(table);
    const revised = { ...dynamodb, revision: table.schema.revision + 1, call: id };
    try {
      await database.alterTable(name, { ...options, dynamodb: revised });
      return dynamoTableOf(tableNamed(session.map, name));
    } catch (error) {
      if (!hasCode(error, "conflict") || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}
