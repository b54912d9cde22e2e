// DynamoDB's items and commands in a simulated cluster, and what Ringlet's own interface makes of them.
import { expect, test } from "vitest";
import { dispatch } from "../../src/client/session/dispatch.js";
import { StrongCommand } from "../../src/client/session/strong-operations.js";
import { Bindings } from "../../src/dynamodb/expressions/bindings.js";
import { compileCondition } from "../../src/dynamodb/expressions/condition.js";
import { contentOf, itemIn, rulesOf } from "../../src/dynamodb/values/items.js";
import { wireItem } from "../../src/dynamodb/values/print.js";
import { readItem } from "../../src/dynamodb/values/read.js";
import { commandCall } from "../../src/protocol/strong-items.js";
import { positionIn } from "../../src/ring/keys.js";
import { entryOfLine, lineOf } from "../../src/tools/transfer/json-lines.js";
import { simulate } from "../sim/cluster.js";
import { intercept } from "../sim/frames.js";

const put = (wire) => ({ kind: "put", content: contentOf(readItem(wire)) });

async function story(seed: number) {
  const sim = await simulate({ seed, peers: ["a", "b", "c"] });
  const db = await sim.client("app");
  const table = await db.createTable("t", { strong: true });
  await sim.settle();
  const send = ({ session }, key, intent) =>
    dispatch(session, "t", (own) => {
      return new StrongCommand(
        session,
        positionIn(own, key),
        { ttlMs: 0, everyOutcome: true, ...intent },
        (answer) => answer,
      );
    });
  return { sim, db, table, send };
}

test("a retry gets the old item that it first returned, also after a failed condition", async () => {
  const { sim, table, send } = await story(1);
  const [first, second] = sim.owners("k", "t");
  const other = sim.via(second).table("t");
  await other.get("k");
  const app = await sim.run(sim.connect("app2", [first]));
  await sim.run(app.table("t").get("k"));
  const retries = intercept(sim, { from: "app2", call: commandCall, when: ({ to }) => to !== first }, { delayMs: 300 });
  intercept(sim, { from: first, to: "app2" }, "drop");
  const condition = compileCondition("attribute_not_exists(n)", new Bindings(), "ConditionExpression");
  const answers = Promise.all([
    send(app, "k", { change: put({ n: { N: "1" } }), returnsOld: true }),
    send(app, "k", { change: put({ n: { N: "2" } }), returnsOld: true }),
    send(app, "k", { change: put({ n: { N: "3" } }), condition, returnsUnmet: true }),
    send(app, "k", { change: { kind: "delete" }, returnsOld: true }),
  ]);
  await sim.advance(100);
  await other.put("k", { later: true });
  sim.crash(first);
  expect((await sim.run(answers)).map(({ outcome, value }) => `${outcome} ${value}`)).toEqual([
    "done ",
    'done {"n":1}',
    'unmet {"n":2}',
    'done {"n":2}',
  ]);
  expect(retries.hits.length).toBeGreaterThan(0);
  expect((await table.get("k")).value).toEqual({ later: true });
});

test("an item is gone at the time in its attribute", async () => {
  const { sim, db, table, send } = await story(2);
  await table.put("clock", 1, { ttl: "10s" });
  const at = Math.ceil((await table.get("clock")).expiresAt / 1000);
  await sim.run(send(db, "k", { change: put({ at: { N: String(at) } }), rules: rulesOf([], "at") }));
  expect((await table.get("k")).expiresAt).toEqual(new Date(at * 1000));
  await sim.advance(12_000);
  expect(await table.get("k")).toBeUndefined();
});

test("bytes and sets survive get, put, patch and export, and indexes see into them", async () => {
  const { sim, db, table, send } = await story(3);
  await table.createIndex("byPhoto", { fields: ["tags", "photo"] });
  const itemOf = (B) => ({ photo: { B }, tags: { SS: ["blue", "red"] }, odd: { M: { $base64: { S: "AQID" } } } });
  const photos = ["AA==", "AAA=", "fw==", "gA==", "/w=="];
  for (const B of photos.toReversed()) await sim.run(send(db, B, { change: put(itemOf(B)) }));
  const keys = async (...find) => (await sim.run(table.find(...find).toArray())).map(({ key }) => key);
  expect(await keys({ tags: "red" }, { orderBy: "photo" })).toEqual(photos);
  expect(await keys({ tags: "red", photo: { gt: { $base64: "fw==" } } }, { orderBy: "photo" })).toEqual(
    photos.slice(3),
  );
  const $or = [{ photo: { $base64: "AAA=" } }, { photo: { gte: { $base64: "gA==" } }, odd: { exists: true } }];
  expect(await keys({ tags: "blue", $or }, { orderBy: "photo" })).toEqual(["AAA=", "gA==", "/w=="]);

  const { value } = await table.get("AA==");
  expect(value).toMatchObject({ photo: { $base64: "AA==" }, tags: { $setOf: ["blue", "red"] } });
  await table.put("copy", value);
  await table.patch("copy", { add: { n: 1 } }, { if: ['$or [{"n":5},{"tags":"red"}]'] });
  const bytes = Buffer.from((await table.get("copy", { raw: true })).value);
  const reading = { contents: [{ kind: "json", expiresAt: 0, bytes }] };
  const line = lineOf(
    { position: sim.position("copy", "t"), reading },
    sim.map().tables.find(({ name }) => name === "t"),
  );
  const [imported] = entryOfLine(line).contents;
  expect(wireItem(itemIn(imported.bytes))).toEqual({ ...itemOf("AA=="), n: { N: "1" } });
});
