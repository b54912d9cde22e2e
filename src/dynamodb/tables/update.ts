import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { dropIndexCall } from "../../protocol/tables.js";
import { tableNamed } from "../../ring/cluster-map.js";
import {
  type DynamoIndex,
  type DynamoSchema,
  MAX_GLOBAL_INDEXES,
  MAX_LOCAL_INDEXES,
} from "../../ring/dynamo-schema.js";
import { nameOfIndex } from "../../ring/index-edits.js";
import { DynamoError, shown, validation } from "../errors.js";
import { operation } from "../wire/call.js";
import { list, name, tableName } from "../wire/parameters.js";
import { NOT_FOUND } from "../wire/replies.js";
import { beginIndex } from "./create.js";
import {
  attributeList,
  capacitiesOf,
  capacityParameters,
  checkSchema,
  indexDefinition,
  indexOf,
  settingParameters,
} from "./definitions.js";
import { descriptionOf } from "./description.js";
import { figuresOf } from "./figures.js";
import { revise } from "./revise.js";
import { streamChange } from "./stream-setting.js";
import { coreNameOf, type DynamoTable, dynamoTableOf, keysOf } from "./table.js";

const indexUpdate = v.pipe(
  v.object({
    Create: v.optional(indexDefinition),
    Update: v.optional(v.object({ IndexName: name, ...capacityParameters })),
    Delete: v.optional(v.object({ IndexName: name })),
  }),
  v.check((update) => Object.keys(update).length === 1, "must have one of Create, Update and Delete"),
);

const parameters = v.object({
  TableName: tableName,
  AttributeDefinitions: v.optional(attributeList),
  GlobalSecondaryIndexUpdates: v.optional(list(indexUpdate, 1, 2 * MAX_GLOBAL_INDEXES)),
  ReplicaUpdates: v.optional(v.pipe(v.array(v.unknown()), v.empty("is not supported: spread one cluster over zones"))),
  ...settingParameters,
});
type Request = v.InferOutput<typeof parameters>;

export const updateTable = operation(parameters, async (call, request) => {
  const { session } = call;
  const { TableName: name, AttributeDefinitions: _, ...settings } = request;
  if (Object.keys(settings).length === 0) throw validation("UpdateTable needs a setting or an index to change");
  const { schema, indexes } = await revise(call, name, (table) => {
    const { stream, changes } = streamChange(request.StreamSpecification, table, session.clock.now());
    return { changes, protected: request.DeletionProtectionEnabled, dynamodb: { ...revised(table, request), stream } };
  });
  // An index exists once both the schema and the core have it. So a failure up to here leaves each one as it was.
  for (const { Create, Delete } of request.GlobalSecondaryIndexUpdates ?? []) {
    const created = schema.indexes.find((index) => index.name === Create?.IndexName);
    if (created) await beginIndex(session, name, created);
    const deleted = indexes.find((index) => index.name === Delete?.IndexName);
    if (deleted) await session.change(dropIndexCall, deleted.core.id);
  }
  const figures = await figuresOf(session);
  return { TableDescription: descriptionOf(session.map, dynamoTableOf(tableNamed(session.map, name)), figures) };
});

function revised(table: DynamoTable, request: Request): DynamoSchema {
  const { schema } = table;
  const { BillingMode = schema.provisioned ? "PROVISIONED" : "PAY_PER_REQUEST", TableClass = schema.tableClass } =
    request;
  const isProvisioned = BillingMode === "PROVISIONED";
  const kept = <Part extends DynamoSchema | DynamoIndex>(part: Part): Part =>
    isProvisioned ? { ...part, onDemand: undefined } : { ...part, provisioned: undefined };
  const indexes = revisedIndexes(
    table,
    table.indexes.map(({ core, projected, ...index }) => kept(index)),
    request,
  );
  const next = { ...schema, ...capacitiesOf(request, kept(schema)), tableClass: TableClass, indexes };
  checkSchema(next, isProvisioned);
  if (
    request.ProvisionedThroughput &&
    !request.GlobalSecondaryIndexUpdates &&
    isDeepStrictEqual(next.provisioned, schema.provisioned)
  ) {
    // Tools that apply a template match on these words, and go on.
    throw validation("The provisioned throughput for the table will not change: ProvisionedThroughput is as it was");
  }
  // Another call may have stored an index here, and be about to make it in the core.
  const pending = schema.indexes.filter((index) => !indexes.some(({ name }) => name === index.name)).reverse();
  return {
    ...next,
    indexes: [...indexes, ...pending.slice(0, MAX_GLOBAL_INDEXES + MAX_LOCAL_INDEXES - indexes.length).reverse()],
  };
}

function revisedIndexes({ entry, schema }: DynamoTable, held: DynamoIndex[], request: Request): DynamoIndex[] {
  const indexes = [...held];
  const named = new Set<string | undefined>();
  for (const { Create, Update, Delete } of request.GlobalSecondaryIndexUpdates ?? []) {
    const name = (Create ?? Update ?? Delete)?.IndexName;
    if (named.size === named.add(name).size) throw validation(`GlobalSecondaryIndexUpdates names ${name} twice`);
    if (Create) {
      const isTaken = entry.indexes.some((index) => nameOfIndex(index) === coreNameOf(Create.IndexName));
      if (isTaken) throw validation(`The table already has an index named ${name}`);
      indexes.push(indexOf(Create, request.AttributeDefinitions ?? [], true));
      continue;
    }
    const index = indexes.find((one) => one.global && one.name === name);
    if (!index) throw new DynamoError("ResourceNotFoundException", `${NOT_FOUND}: there is no global index ${name}`);
    if (Update) indexes[indexes.indexOf(index)] = { ...index, ...capacitiesOf(Update, index) };
  }
  const keys = [schema, ...indexes].flatMap(keysOf);
  const retyped = keys.find(({ name, type }) => keys.some((other) => other.name === name && other.type !== type));
  if (retyped) throw validation(`AttributeDefinitions cannot change the type of the key ${shown(retyped.name)}`);
  if (indexes.filter(({ global }) => global).length <= MAX_GLOBAL_INDEXES) return indexes;
  throw new DynamoError("LimitExceededException", `A table has at most ${MAX_GLOBAL_INDEXES} global indexes`);
}
