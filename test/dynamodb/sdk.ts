import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { DynamoDBStreams } from "@aws-sdk/client-dynamodb-streams";
import { expect } from "vitest";

// With an endpoint, a region and credentials the SDK looks for nothing. This keeps it so if one is ever left out.
process.env.AWS_EC2_METADATA_DISABLED = "true";
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

function configFor(address, options) {
  expect(address).toMatch(/^127\.0\.0\.1:\d+$/);
  const credentials = { accessKeyId: "made", secretAccessKey: "up" };
  return { region: "local", credentials, maxAttempts: 1, ...options, endpoint: `http://${address}` };
}

export const sdkFor = (address, options = {}) => new DynamoDB(configFor(address, options));
export const streamsFor = (address, options = {}) => new DynamoDBStreams(configFor(address, options));

/** A client that loses the reply to each call's first attempt, and sends the call again to another address. */
export function unluckySdk(address, nextAddress) {
  const sdk = sdkFor(address, { maxAttempts: 2 });
  const lose = (next) => async (args) => {
    if (!args.request.headers["amz-sdk-request"].startsWith("attempt=1")) {
      args.request.port = Number(nextAddress.split(":")[1]);
      return next(args);
    }
    await next(args).catch(() => {});
    throw Object.assign(new Error("The reply was lost"), { name: "TimeoutError" });
  };
  sdk.middlewareStack.add(lose, { step: "deserialize", priority: "high" });
  return sdk;
}

export const S = (text) => ({ S: text });
export const N = (number) => ({ N: String(number) });

const keySchema = (keys) =>
  keys.map((key, at) => ({ AttributeName: key.split(":")[0], KeyType: at ? "RANGE" : "HASH" }));

/** Keys are written `name:type`. An index is its keys, or those and its projection. */
export function definition(TableName, keys, { global = {}, local = {}, ...rest } = {}) {
  const all = [keys, ...Object.values(global), ...Object.values(local)].flat().filter((key) => typeof key === "string");
  const indexes = (own) =>
    Object.keys(own).length ? Object.entries(own).map(([name, keys]) => index(name, keys)) : undefined;
  return {
    TableName,
    AttributeDefinitions: attributes(all),
    KeySchema: keySchema(keys),
    BillingMode: "PAY_PER_REQUEST",
    GlobalSecondaryIndexes: indexes(global),
    LocalSecondaryIndexes: indexes(local),
    ...rest,
  };
}

export function attributes(keys) {
  return [...new Set(keys)].map((key) => ({ AttributeName: key.split(":")[0], AttributeType: key.split(":")[1] }));
}

export function index(IndexName, parts) {
  const Projection = parts.find((part) => typeof part !== "string") ?? { ProjectionType: "ALL" };
  return { IndexName, KeySchema: keySchema(parts.filter((part) => part !== Projection)), Projection };
}

/** Every page of a Query or a Scan. */
export async function pages(sdk, operation, request) {
  const all = [];
  let ExclusiveStartKey = request.ExclusiveStartKey;
  do {
    all.push(await sdk[operation]({ ...request, ExclusiveStartKey }));
    ExclusiveStartKey = all.at(-1).LastEvaluatedKey;
  } while (ExclusiveStartKey);
  return all;
}

export const itemsOf = async (...args) => (await pages(...args)).flatMap(({ Items }) => Items);

export async function putAll(sdk, TableName, items) {
  for (let at = 0; at < items.length; at += 25) {
    const puts = items.slice(at, at + 25).map((Item) => ({ PutRequest: { Item } }));
    expect((await sdk.batchWriteItem({ RequestItems: { [TableName]: puts } })).UnprocessedItems).toEqual({});
  }
}

export const failure = (name, words = /./) => ({ name, message: expect.stringMatching(words) });
export const refused = (words) => failure("ValidationException", words);

/** Reads a stream from its start. Each `read` gives all its records so far, with each shard's in order. */
export async function consumerOf(streams, StreamArn, Limit = undefined) {
  const { Shards } = (await streams.describeStream({ StreamArn })).StreamDescription;
  const open = ({ ShardId }) => streams.getShardIterator({ StreamArn, ShardId, ShardIteratorType: "TRIM_HORIZON" });
  const shards = await Promise.all(Shards.map(open));
  const records = [];
  const read = async () => {
    for (const [at, shard] of shards.entries()) {
      const { Records, NextShardIterator } = await streams.getRecords({ ShardIterator: shard.ShardIterator, Limit });
      records.push(...Records.map((record) => ({ ...record, ShardId: Shards[at].ShardId })));
      shard.ShardIterator = NextShardIterator;
    }
    return records;
  };
  return { read, records };
}
