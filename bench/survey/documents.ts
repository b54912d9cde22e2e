// The features that work on documents: patches, counts, transactions and the DynamoDB API.
import { strictEqual } from "node:assert";
import { randomBelow } from "../../src/base/random.js";
import { keyOf, textOf } from "../kept-cluster.js";
import { groupOf, keysFrom, type Size } from "./data.js";
import type { Feature, Setting } from "./features.js";

const MAX_DYNAMODB_BYTES = 400 * 1024;
const TableName = "surveyed";
/** Room for a document's other members, so that the largest is within the limit on values. */
const OTHER_BYTES = 32;

const textFor = ({ bytes }: Size): string => textOf(keyOf(0), bytes - OTHER_BYTES);

/** Counters in the strong table, `each` for a caller. `finish` checks that they stand at `counts`, and deletes them. */
async function counters({ db, size, callers }: Setting, each: number) {
  const table = db.table<{ n: number; text: string }>("strong");
  const keys = keysFrom(0, callers * each).map((key) => `counter/${key}`);
  await table.putMany(keys.map((key) => [key, { n: 0, text: textFor(size) }]));
  const counts = new Array<number>(callers).fill(0);
  const finish = async (): Promise<void> => {
    for (const [at, found] of (await table.getMany(keys)).entries())
      strictEqual(found?.value.n, counts[Math.floor(at / each)], "A counter has the wrong sum");
    await table.deleteMany(keys);
  };
  return { keysOf: (caller: number) => keys.slice(caller * each, (caller + 1) * each), counts, finish };
}

const count =
  (table: string): Feature =>
  ({ way, size }) => ({
    items: size.group,
    async request() {
      const group = groupOf(size, size.first + randomBelow(Math.random, size.sideItems - size.group + 1));
      strictEqual(await way.count(table, `group=g${group}`), size.group, "A count was wrong");
    },
  });

type Send = NonNullable<Setting["way"]["dynamodb"]>;
type Attributes = Record<string, { S?: string; N?: string }>;

/** Each caller has one item, whose `n` must end up at the number that its latest request gave. */
const dynamodb =
  (request: (send: Send, item: Attributes, n: number) => Promise<number>): Feature =>
  async ({ way: { dynamodb: send }, size, callers, db }) => {
    if (!send || size.bytes > MAX_DYNAMODB_BYTES) return undefined;
    await send("CreateTable", {
      TableName,
      AttributeDefinitions: [{ AttributeName: "id", AttributeType: "S" }],
      KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
      BillingMode: "PAY_PER_REQUEST",
    });
    const items = keysFrom(0, callers).map((S) => ({ id: { S }, text: { S: textFor(size) }, n: { N: "0" } }));
    const counts = items.map(() => 0);
    await Promise.all(items.map((Item) => send("PutItem", { TableName, Item })));
    return {
      async request(caller) {
        counts[caller] = await request(send, items[caller] as Attributes, counts[caller] as number);
      },
      async finish() {
        for (const [at, item] of items.entries())
          strictEqual(await getItem(send, item), counts[at], "A write was lost");
        await db.dropTable(TableName);
      },
    };
  };

async function getItem(send: Send, { id, text }: Attributes): Promise<number> {
  const { Item } = (await send("GetItem", { TableName, Key: { id }, ConsistentRead: true })) as { Item: Attributes };
  strictEqual(Item.text?.S, text?.S, "GetItem gave the wrong value");
  return Number(Item.n?.N);
}

const addition = ({ id }: Attributes): object => ({
  ...{ TableName, Key: { id }, UpdateExpression: "ADD n :one" },
  ExpressionAttributeValues: { ":one": { N: "1" } },
});

export const DOCUMENT_FEATURES: Record<string, Feature> = {
  "count local": count("local"),
  "count global": count("global"),
  async patch(setting) {
    const { keysOf, counts, finish } = await counters(setting, 1);
    return {
      async request(caller) {
        await setting.way.patch("strong", keysOf(caller)[0] as string, { add: { n: 1 } }, "n>=0");
        (counts[caller] as number)++;
      },
      finish,
    };
  },
  async transaction(setting) {
    const { transaction } = setting.way;
    if (!transaction) return undefined;
    const { keysOf, counts, finish } = await counters(setting, 2);
    return {
      items: 2,
      async request(caller) {
        await transaction("strong", keysOf(caller), { add: { n: 1 } });
        (counts[caller] as number)++;
      },
      finish,
    };
  },
  GetItem: dynamodb(getItem),
  PutItem: dynamodb((send, item, n) =>
    send("PutItem", { TableName, Item: { ...item, n: { N: `${n + 1}` } } }).then(() => n + 1),
  ),
  UpdateItem: dynamodb((send, item, n) => send("UpdateItem", addition(item)).then(() => n + 1)),
  TransactWriteItems: dynamodb((send, item, n) =>
    send("TransactWriteItems", { TransactItems: [{ Update: addition(item) }] }).then(() => n + 1),
  ),
};
