import { DynamoError, shown } from "./errors.js";
import { batchGetItem, batchWriteItem } from "./items/batches.js";
import { deleteItem, getItem, putItem, updateItem } from "./items/single.js";
import { transactGetItems, transactWriteItems } from "./items/transactions.js";
import { query } from "./listings/query.js";
import { scan } from "./listings/scan.js";
import { describeStream, listStreams } from "./streams/describe.js";
import { getRecords, getShardIterator } from "./streams/records.js";
import { createTable } from "./tables/create.js";
import { deleteTable, describeContinuousBackups, describeTable, listTables } from "./tables/describe.js";
import { listTagsOfResource, tagResource, untagResource } from "./tables/tags.js";
import { describeTimeToLive, updateTimeToLive } from "./tables/time-to-live.js";
import { updateTable } from "./tables/update.js";
import type { Operation } from "./wire/call.js";

const TABLE_OPERATIONS: Readonly<Record<string, Operation>> = {
  GetItem: getItem,
  PutItem: putItem,
  UpdateItem: updateItem,
  DeleteItem: deleteItem,
  BatchGetItem: batchGetItem,
  BatchWriteItem: batchWriteItem,
  TransactGetItems: transactGetItems,
  TransactWriteItems: transactWriteItems,
  Query: query,
  Scan: scan,
  CreateTable: createTable,
  DescribeTable: describeTable,
  UpdateTable: updateTable,
  DeleteTable: deleteTable,
  ListTables: listTables,
  TagResource: tagResource,
  UntagResource: untagResource,
  ListTagsOfResource: listTagsOfResource,
  UpdateTimeToLive: updateTimeToLive,
  DescribeTimeToLive: describeTimeToLive,
  DescribeContinuousBackups: describeContinuousBackups,
};

const STREAM_OPERATIONS: Readonly<Record<string, Operation>> = {
  ListStreams: listStreams,
  DescribeStream: describeStream,
  GetShardIterator: getShardIterator,
  GetRecords: getRecords,
};

export const OPERATIONS: ReadonlyMap<string, Operation> = new Map<string, Operation>([
  ...Object.entries(TABLE_OPERATIONS).map(([name, run]) => [`DynamoDB_20120810.${name}`, run] as const),
  ...Object.entries(STREAM_OPERATIONS).map(([name, run]) => [`DynamoDBStreams_20120810.${name}`, run] as const),
]);

const READS: ReadonlySet<Operation> = new Set([getItem, batchGetItem, transactGetItems, query, scan]);

/** What to do in place of an operation that is left out, by words in its name. */
const ALTERNATIVES: readonly (readonly [RegExp, string])[] = [
  [/Execute/, "PartiQL is left out: use GetItem, Query, PutItem and the others"],
  [/Backup|Restore/, 'Use "ringlet backup" and "ringlet restore"'],
  [/Export|Import/, 'Use "ringlet export" and "ringlet import"'],
  [/Endpoints/, "Turn endpoint discovery off, and give the SDK the address of a peer or gateway"],
];

/** Such an operation has no use for an invocation id. */
export function onlyReads(operation: Operation): boolean {
  return READS.has(operation);
}

export function operationOf(target: string): Operation {
  const run = OPERATIONS.get(target);
  if (run) return run;
  const advice = ALTERNATIVES.find(([words]) => words.test(target))?.[1] ?? "docs/dynamodb.md lists what it has";
  throw new DynamoError("UnknownOperationException", `Ringlet does not have the operation ${shown(target)}. ${advice}`);
}
