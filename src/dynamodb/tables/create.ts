import * as v from "valibot";
import { sleep } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import { DYNAMODB_MS } from "../../base/timings.js";
import { createIndex } from "../../client/indexes.js";
import type { Session } from "../../client/session/session.js";
import { requireFeature } from "../../client/upgrade.js";
import { LOCKS_TABLE, STAGED_NAME, tableNamed } from "../../ring/cluster-map.js";
import {
  type DynamoIndex,
  type DynamoSchema,
  MAX_GLOBAL_INDEXES,
  MAX_LOCAL_INDEXES,
} from "../../ring/dynamo-schema.js";
import { DYNAMODB } from "../../ring/features.js";
import { requestFor } from "../../ring/table-request.js";
import { DynamoError, shown, validation } from "../errors.js";
import { operation } from "../wire/call.js";
import { list, tableName } from "../wire/parameters.js";
import {
  attributeList,
  capacitiesOf,
  checkSchema,
  indexDefinition,
  indexOf,
  keyList,
  keySchemaOf,
  settingParameters,
} from "./definitions.js";
import { descriptionOf } from "./description.js";
import { uuidOf } from "./revise.js";
import { streamChange } from "./stream-setting.js";
import { coreNameOf, coreRequestOf, dynamoTableOf, keysOf } from "./table.js";
import { tagList, withTags } from "./tags.js";

const parameters = v.object({
  TableName: tableName,
  AttributeDefinitions: attributeList,
  KeySchema: keyList,
  LocalSecondaryIndexes: v.optional(list(indexDefinition, 1, MAX_LOCAL_INDEXES)),
  GlobalSecondaryIndexes: v.optional(list(indexDefinition, 1, MAX_GLOBAL_INDEXES)),
  Tags: v.optional(tagList),
  ResourcePolicy: v.optional(v.pipe(v.string(), v.empty("is not supported: a token's role decides what it may do"))),
  ...settingParameters,
});

export const createTable = operation(parameters, async (call, request) => {
  const { database, session } = call;
  const { TableName: name } = request;
  if (name === LOCKS_TABLE || STAGED_NAME.test(name)) throw validation(`Ringlet keeps the name ${name} for itself`);
  // A retry has the same id, and so finds the table to be its own, and makes any index that is still missing.
  const id = uuidOf(call);
  const now = Math.floor(session.clock.now());
  const { stream, changes } = streamChange(request.StreamSpecification, undefined, now);
  const schema = { ...schemaOf(request, id, now), stream };
  await requireFeature(session, DYNAMODB);
  const options = { strong: true, sort: schema.range && ("string" as const), dynamodb: schema, changes };
  try {
    await database.createTable(name, { ...options, protected: request.DeletionProtectionEnabled });
  } catch (error) {
    const existing = hasCode(error, "invalid") && (await session.latestMap()).tables.find((one) => one.name === name);
    if (!existing) throw error;
    if (existing.options.dynamodb?.id !== id)
      throw new DynamoError("ResourceInUseException", `Table already exists: ${name}`);
    // The first attempt may have ended before every peer had heard of the stream.
    await database.createTable(name, requestFor(existing.options));
  }
  for (const index of schema.indexes) await beginIndex(session, name, index);
  // An empty table's indexes are built in a moment, and many programs query them without waiting.
  const deadline = session.clock.elapsed() + DYNAMODB_MS.firstBuild;
  while (tableNamed(session.map, name).indexes.some(({ built }) => !built) && session.clock.elapsed() < deadline) {
    await sleep(session.clock, DYNAMODB_MS.buildPoll);
    await session.refreshAnew();
  }
  return { TableDescription: descriptionOf(session.map, dynamoTableOf(tableNamed(session.map, name)), undefined) };
});

export function beginIndex(session: Session, table: string, index: DynamoIndex): Promise<void> {
  return createIndex(session, table, coreNameOf(index.name), { ...coreRequestOf(index), wait: false });
}

function schemaOf(request: v.InferOutput<typeof parameters>, id: string, createdAt: number): DynamoSchema {
  const { AttributeDefinitions: attributes, LocalSecondaryIndexes = [], GlobalSecondaryIndexes = [] } = request;
  const keys = keySchemaOf(request.KeySchema, attributes);
  const locals = LocalSecondaryIndexes.map((definition) => indexOf(definition, attributes, false));
  if (locals.length > 0 && !keys.range) throw validation("LocalSecondaryIndexes need a table with a RANGE key");
  const stray = locals.find(({ hash, range }) => hash.name !== keys.hash.name || !range);
  if (stray) throw validation(`The local index ${stray.name} needs the table's HASH key, and a RANGE key`);
  const indexes = [...locals, ...GlobalSecondaryIndexes.map((definition) => indexOf(definition, attributes, true))];
  const used = new Set([keys, ...indexes].flatMap(keysOf).map(({ name }) => name));
  const unused = attributes.find(({ AttributeName }) => !used.has(AttributeName));
  if (unused) throw validation(`AttributeDefinitions has ${shown(unused.AttributeName)}, which no KeySchema uses`);
  const settings = {
    ...capacitiesOf(request, {}),
    tableClass: request.TableClass,
    tags: withTags([], request.Tags ?? []),
  };
  const schema = { id, createdAt, revision: 0, call: id, ...keys, indexes, ...settings };
  checkSchema(schema, request.BillingMode !== "PAY_PER_REQUEST");
  return schema;
}
