// A table as DescribeTable gives it.
import type { ClusterMap } from "../../ring/cluster-map.js";
import type { DynamoSchema } from "../../ring/dynamo-schema.js";
import type { KeySchema } from "../values/keys.js";
import type { Figures } from "./figures.js";
import { type Stream, streamOf } from "./stream-setting.js";
import { type DynamoTable, keysOf, type SecondaryIndex } from "./table.js";

/** A cluster is in no region and has no account. An ARN that is given to it may name any. */
export const REGION = "ringlet";

export function arnOf(name: string): string {
  return `arn:aws:dynamodb:${REGION}:000000000000:table/${name}`;
}

export function streamArnOf({ table, label }: Stream): string {
  return `${arnOf(table.name)}/stream/${label}`;
}

export function descriptionOf(map: ClusterMap, table: DynamoTable, figures: Figures | undefined): object {
  const { name, schema, indexes, entry } = table;
  const { items = 0, bytes = 0 } = figures?.tables?.find(({ id }) => id === entry.id) ?? {};
  const stream = streamOf(map, table);
  const types = new Map([schema, ...indexes].flatMap(keysOf).map((key) => [key.name, key.type]));
  const describeIndexes = (global: boolean): object[] | undefined => {
    const own = indexes.filter((index) => index.global === global);
    return own.length > 0 ? own.map((index) => describeIndex(table, index, figures)) : undefined;
  };
  return {
    TableName: name,
    TableId: schema.id,
    TableArn: arnOf(name),
    TableStatus: indexes.every(({ global, core }) => global || core.built) ? "ACTIVE" : "CREATING",
    CreationDateTime: schema.createdAt / 1000,
    AttributeDefinitions: Array.from(types, ([AttributeName, AttributeType]) => ({ AttributeName, AttributeType })),
    KeySchema: describeKeys(schema),
    ItemCount: items,
    TableSizeBytes: bytes,
    ...describeCapacities(schema),
    BillingModeSummary: { BillingMode: schema.provisioned ? "PROVISIONED" : "PAY_PER_REQUEST" },
    TableClassSummary: schema.tableClass && { TableClass: schema.tableClass },
    DeletionProtectionEnabled: entry.options.protected ?? false,
    LocalSecondaryIndexes: describeIndexes(false),
    GlobalSecondaryIndexes: describeIndexes(true),
    StreamSpecification: stream && { StreamEnabled: true, StreamViewType: stream.view },
    LatestStreamArn: stream && streamArnOf(stream),
    LatestStreamLabel: stream?.label,
  };
}

export function describeKeys(schema: KeySchema): object[] {
  return keysOf(schema).map(({ name }, at) => ({ AttributeName: name, KeyType: at === 0 ? "HASH" : "RANGE" }));
}

function describeIndex({ name }: DynamoTable, index: SecondaryIndex, figures: Figures | undefined): object {
  const { core, included } = index;
  const status = core.built ? { IndexStatus: "ACTIVE" } : { IndexStatus: "CREATING", Backfilling: true };
  return {
    IndexName: index.name,
    IndexArn: `${arnOf(name)}/index/${index.name}`,
    KeySchema: describeKeys(index),
    Projection: { ProjectionType: index.projection, NonKeyAttributes: included.length > 0 ? included : undefined },
    ItemCount: figures?.indexes.find((other) => other.table === name && other.name === core.name)?.entries ?? 0,
    // An index holds no copies of attributes.
    IndexSizeBytes: 0,
    ...(index.global && { ...status, ...describeCapacities(index) }),
  };
}

function describeCapacities({ provisioned, onDemand }: Pick<DynamoSchema, "provisioned" | "onDemand">): object {
  const { read = 0, write = 0 } = provisioned ?? {};
  return {
    ProvisionedThroughput: { ReadCapacityUnits: read, WriteCapacityUnits: write, NumberOfDecreasesToday: 0 },
    OnDemandThroughput: onDemand && { MaxReadRequestUnits: onDemand.read, MaxWriteRequestUnits: onDemand.write },
  };
}
