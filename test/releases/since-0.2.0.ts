// What the fixtures of release 0.2.0 and later hold besides: the kinds of data that 0.1.0 could not store.
import { expect } from "vitest";

const ITEM = { id: { S: "a" }, big: { N: "12345678901234567890123456789012345678" }, raw: { BS: ["AP8="] } };

async function dynamo(address: string, operation: string, parameters: object) {
  const response = await fetch(`http://${address}/`, {
    method: "POST",
    headers: { "x-amz-target": `DynamoDB_20120810.${operation}`, "content-type": "application/x-amz-json-1.0" },
    body: JSON.stringify({ TableName: "dynamo", ...parameters }),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export async function fillNewer(db, address: string) {
  const ledger = await db.createTable("ledger", { strong: true, changes: "36500d" });
  await ledger.createIndex("byKind", { fields: ["kind", "left"] });
  await db.transaction((tx) => {
    tx.table("ledger").put("ada", { kind: "user", left: 2 });
    tx.table("ledger").put("bob", { kind: "user", left: 3 });
  });
  await ledger.patch("bob", { add: { left: -2 } });
  const changes = ledger.changes({ from: "start" });
  for (let seen = 0; seen < 3; seen++) await changes.next();
  await changes.return();
  await dynamo(address, "CreateTable", {
    AttributeDefinitions: [{ AttributeName: "id", AttributeType: "S" }],
    KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
    BillingMode: "PAY_PER_REQUEST",
  });
  await dynamo(address, "PutItem", { Item: ITEM });
}

export async function expectNewer(db, address: string) {
  const users = await db.table("ledger").find({ kind: "user" }, { orderBy: "left" }).toArray();
  expect(users.map(({ key, value }) => `${key} ${value.left}`)).toEqual(["bob 1", "ada 2"]);
  expect(await dynamo(address, "GetItem", { Key: { id: ITEM.id } })).toEqual({ Item: ITEM });
}

/** A backup holds no log. */
export async function expectLog(db) {
  const seen: string[] = [];
  for await (const { key, previous, value } of db.table("ledger").changes({ from: "start" })) {
    if (seen.push(`${key} ${previous?.left} ${value.left}`) === 3) break;
  }
  expect(seen.sort()).toEqual(["ada undefined 2", "bob 3 1", "bob undefined 3"]);
}
