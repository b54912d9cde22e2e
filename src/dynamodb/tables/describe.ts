// The operations that need no more than a table's name.
import * as v from "valibot";
import { dropTableCall } from "../../protocol/tables.js";
import { validation } from "../errors.js";
import { operation } from "../wire/call.js";
import { name, tableName, whole } from "../wire/parameters.js";
import { descriptionOf } from "./description.js";
import { figuresOf } from "./figures.js";
import { latestTable } from "./table.js";

const MAX_LISTED = 100;

export const oneTable = v.object({ TableName: tableName });

export const describeTable = operation(oneTable, async ({ session }, { TableName }) => {
  const table = await latestTable(session, TableName);
  const { map } = session;
  return { Table: descriptionOf(map, table, await figuresOf(session)) };
});

export const deleteTable = operation(oneTable, async ({ session }, { TableName: name }) => {
  const table = await latestTable(session, name);
  if (table.entry.options.protected) {
    throw validation(`${name} is protected against deletion: first set DeletionProtectionEnabled to false`);
  }
  const description = descriptionOf(session.map, table, await figuresOf(session));
  await session.change(dropTableCall, { name, id: table.entry.id });
  return { TableDescription: { ...description, TableStatus: "DELETING" } };
});

export const listTables = operation(
  v.object({ ExclusiveStartTableName: v.optional(name), Limit: v.optional(whole(1, MAX_LISTED)) }),
  async ({ database }, { ExclusiveStartTableName: after = "", Limit: limit = MAX_LISTED }) => {
    const tables = await database.userTables();
    const names = tables.filter(({ name, options }) => options.dynamodb && name > after).map(({ name }) => name);
    return {
      TableNames: names.slice(0, limit),
      LastEvaluatedTableName: names.length > limit ? names[limit - 1] : undefined,
    };
  },
);

/** Tools that manage tables, such as Terraform, ask this of every table. */
export const describeContinuousBackups = operation(oneTable, async ({ session }, { TableName }) => {
  await latestTable(session, TableName);
  const PointInTimeRecoveryDescription = { PointInTimeRecoveryStatus: "DISABLED" };
  return { ContinuousBackupsDescription: { ContinuousBackupsStatus: "DISABLED", PointInTimeRecoveryDescription } };
});
