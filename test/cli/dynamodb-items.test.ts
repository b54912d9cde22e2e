import { writeFileSync } from "node:fs";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Sandbox } from "../e2e/harness.js";

let box: Sandbox;
let sdk: DynamoDB;

beforeAll(async () => {
  box = await Sandbox.open();
  await box.cluster(1);
  const credentials = { accessKeyId: "made-up", secretAccessKey: "made-up" };
  sdk = new DynamoDB({ endpoint: `http://${box.address(0)}`, region: "local", credentials, defaultsMode: "standard" });
});
afterAll(() => {
  sdk.destroy();
  return box.close();
});

const bytes = (length, last) => new Uint8Array(length).fill(255).fill(last, -1);
const ITEMS = [0, 1, 128, 255].map((last) => ({
  h: { B: bytes(2048, 7) },
  r: { B: bytes(1024, last) },
  g: { B: bytes(1024, 255 - last) },
  n: { N: `${"9".repeat(34)}.${last}1` },
  sets: { L: [{ SS: ["", "é"] }, { NS: ["-1", `1${"0".repeat(125)}`] }, { BS: [bytes(1, 0), bytes(2, 0)] }] },
  odd: { M: { $setOf: { L: [{ S: "\0\u2028" }] } } },
}));

function create(TableName) {
  const keys = (range) => [
    { AttributeName: "h", KeyType: "HASH" },
    { AttributeName: range, KeyType: "RANGE" },
  ];
  const index = (IndexName) => ({ IndexName, KeySchema: keys("g"), Projection: { ProjectionType: "ALL" } });
  return sdk.createTable({
    TableName,
    BillingMode: "PAY_PER_REQUEST",
    AttributeDefinitions: ["h", "r", "g"].map((AttributeName) => ({ AttributeName, AttributeType: "B" })),
    KeySchema: keys("r"),
    LocalSecondaryIndexes: [index("local")],
    GlobalSecondaryIndexes: [index("global")],
  });
}

/** One item a page, so that every key is also a start key. */
async function query(TableName, IndexName, sortTest = "", more = {}) {
  const request = { TableName, IndexName, Limit: 1, KeyConditionExpression: `h = :h ${sortTest}` };
  const ExpressionAttributeValues = { ":h": ITEMS[0].h, ...more };
  const items = [];
  for (let page = {}; ; ) {
    page = await sdk.query({ ...request, ExpressionAttributeValues, ExclusiveStartKey: page.LastEvaluatedKey });
    items.push(...page.Items);
    if (!page.LastEvaluatedKey) return items;
  }
}

async function expectItems(name) {
  expect(await query(name)).toEqual(ITEMS);
  expect(await query(name, undefined, "AND r > :r", { ":r": ITEMS[1].r })).toEqual(ITEMS.slice(2));
  for (const index of ["local", "global"]) {
    await expect.poll(() => query(name, index), { timeout: 20_000 }).toEqual(ITEMS.toReversed());
    expect(await query(name, index, "AND begins_with(g, :g)", { ":g": ITEMS[0].g })).toEqual([ITEMS[0]]);
  }
}

test("binary keys of the full length keep their order, and every type survives export, import, backup and restore", async () => {
  for (const name of ["first", "second"]) await create(name);
  for (const Item of ITEMS) await sdk.putItem({ TableName: "first", Item });
  await expectItems("first");
  await expect(sdk.putItem({ TableName: "first", Item: { ...ITEMS[0], r: { B: bytes(1025, 0) } } })).rejects.toThrow(
    /1025 bytes/,
  );
  expect((await box.ringlet("scan", "--table", "first", "--json")).stdout).toContain('{"$setOf":["","é"]}');

  writeFileSync(box.path("first.jsonl"), (await box.ringlet("export", "--table", "first")).stdout);
  expect(await box.ringlet("import", "first.jsonl", "--table", "second")).toMatchObject({ code: 0 });
  await expectItems("second");

  expect(await box.ringlet("backup", "all.backup")).toMatchObject({ code: 0 });
  for (const TableName of ["first", "second"]) await sdk.deleteTable({ TableName });
  expect(await box.ringlet("restore", "all.backup")).toMatchObject({ code: 0 });
  await expectItems("first");

  const copyAs = (name) => box.ringlet("restore", "all.backup", "--table", "first", "--as", name);
  expect(await copyAs("ab")).toMatchObject({ code: 2, stderr: expect.stringMatching(/at least 3 characters/) });
  expect(await copyAs("copy")).toMatchObject({ code: 0, stdout: "Restored 4 items of first as copy.\n" });
  await expectItems("copy");
  const [first, copy] = await Promise.all(["first", "copy"].map((TableName) => sdk.describeTable({ TableName })));
  expect(copy.Table.TableId).not.toBe(first.Table.TableId);
});
