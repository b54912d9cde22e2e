import { expect, test } from "vitest";
import { JsonNumber } from "../../src/model/decimal.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { rebuildIndex } from "../../src/ring/recovery-edits.js";
import { definitionOf } from "../../src/tools/transfer/backup.js";
import { delivered, PATIENT, shopOn } from "../replication/listing/stories.js";
import { intercept } from "../sim/frames.js";

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const ONE = [{ peers: ["a"] }, { replicas: 1 }];

test.each([{ fields: ["url"], count: 1010 }, { fields: ["url", "n"], global: "ordered", count: 150 }, { count: 150 }])(
  "values that an entry cuts alike are listed in their exact order: %j",
  async ({ count, ...options }) => {
    const { sim, shop } = await shopOn(...ONE);
    const urls = times(
      count,
      (at) => `${"u".repeat(300)}${String(at).padStart(4, "0")}${"v".repeat(at % 50 ? 0 : 20_000)}`,
    );
    await sim.run(shop.createIndex("url", options));
    await sim.run(shop.putMany(urls.map((url, at) => [`key${at}`, { url, n: -at }])));
    await delivered(sim);
    for (const reverse of [false, true]) {
      const first = await sim.run(shop.find(["url^=u"], { orderBy: "url", reverse, limit: 1 }).page());
      expect(first.cursor.length).toBeLessThan(500);
      const rest = await sim.run(shop.find(["url^=u"], { orderBy: "url", reverse, cursor: first.cursor }).toArray());
      const numbers = [...first.items, ...rest].map(({ value }) => Math.abs(value.n));
      expect(numbers).toEqual(times(count, (at) => (reverse ? count - 1 - at : at)));
    }
  },
);

test("numbers that round to one double keep their order", async () => {
  const { sim, shop } = await shopOn(...ONE);
  await sim.run(shop.createIndex("byId", { fields: ["id"] }));
  const ids = times(6, (at) => new JsonNumber(`1234567890123456789${at}`));
  await sim.run(shop.putMany(ids.map((id, at) => [`key${at}`, { id }])));
  const found = await sim.run(shop.find({ id: { gt: ids[1] } }, { orderBy: "id" }).toArray());
  expect(found.map(({ key }) => key)).toEqual(["key2", "key3", "key4", "key5"]);
});

test("a typed index finds numbers that round to the same double as a bound", async () => {
  const { sim, shop, keys } = await shopOn(...ONE);
  await sim.run(shop.createIndex("id", { type: "number" }));
  const ids = times(4, (at) => new JsonNumber(`1234567890123456789${at}`));
  await sim.run(shop.putMany(ids.map((id, at) => [`key${at}`, { id }])));
  expect(await keys(shop.find({ id: { gt: ids[0], lt: ids[3] } }))).toEqual(["key1", "key2"]);
});

test("an order that would miss the items without its field is refused, with the condition to add", async () => {
  const { sim, shop, keys } = await shopOn(...ONE);
  await sim.run(shop.createIndex("byDue", { fields: ["due"] }));
  await sim.run(shop.createIndex("name"));
  await sim.run(shop.createIndex("price", { type: "number" }));
  await sim.run(shop.put("full", { open: true, due: null, name: "", price: -5 }));
  await sim.run(shop.put("bare", { open: true }));
  for (const orderBy of ["due", "name", "price"]) {
    for (const where of [[], ["open=true"]]) {
      const { code, message } = await keys(shop.find(where, { orderBy })).catch((error) => error);
      const [, advice] = /as text '(.*)'$/.exec(message);
      expect([code, await keys(shop.find([...where, advice], { orderBy }))]).toEqual(["invalid", ["full"]]);
    }
  }
  await expect(keys(shop.find({}, { orderBy: "open" }))).rejects.toThrow(/--fields open.*'open exists'/);
  await sim.run(shop.createIndex("byOpen", { fields: ["open", "due"] }));
  expect(await keys(shop.find({ open: true }, { orderBy: "due" }))).toEqual(["bare", "full"]);
});

test.each([undefined, "hashed"])("an index follows concurrent updates of each of its fields: %s", async (global) => {
  const { sim, db, shop, keys } = await shopOn({ peers: ["a", "b", "c", "d"] }, { strong: true }, PATIENT);
  const other = (await sim.run(sim.connect("other", sim.running(), PATIENT))).table("shop");
  await sim.run(shop.createIndex("byBoth", { fields: ["x", "y"], global }));
  const all = times(5, (at) => `key${at}`);
  await sim.run(shop.putMany(all.map((key) => [key, { x: 0, y: 0 }])));
  const step = async (table, key, field) => {
    for (let value = 1; value <= 8; value++) {
      await table.patch(key, { set: { [field]: value % 3 } });
      await new Promise((resolve) => sim.scheduler.after(80 * sim.random(), resolve));
    }
  };
  let isOver = false;
  const writers = Promise.all(all.flatMap((key) => [step(shop, key, "x"), step(other, key, "y")])).then(() => {
    isOver = true;
  });
  await delivered(sim);
  // Every item matches throughout, while it moves between lanes and within them.
  while (!isOver) expect(await keys(shop.find({ x: { in: [0, 1, 2] } }, { orderBy: "y" }))).toEqual(all);
  await writers;
  await delivered(sim);
  expect(await keys(shop.find({ x: 2, y: 2 }))).toEqual(all);
  await sim.advance(1000);
  expect((await sim.run(db.status())).indexes).toMatchObject([{ name: "byBoth", entries: all.length }]);
});

test("a find that cannot be served, or can never match, says why", async () => {
  const { sim, shop, keys } = await shopOn(...ONE);
  await sim.run(shop.createIndex("colour"));
  await sim.run(shop.createIndex("tags"));
  await sim.run(shop.createIndex("price [usd]", { type: "number" }));
  await sim.run(shop.put("guitar", { colour: "red", tags: ["new"], "price [usd]": 5, rush: true }));
  const refusals = [
    [{ colour: "red" }, { orderBy: "at" }, /createIndex\("colour-at", \{ fields: \["colour","at"\] \}\)/],
    [{ rush: true }, {}, /ringlet index create rush --table shop --fields rush/],
    [{ colour: { ne: "blue" } }, {}, /cannot narrow/],
    [{ colour: true }, {}, /holds strings.*a boolean can never match/],
    [{ colour: ["red", "blue"] }, {}, /can never match.*use in/],
    [{}, {}, /use scan/],
  ];
  for (const [where, options, message] of refusals) {
    await expect(keys(shop.find(where, options))).rejects.toMatchObject({
      code: "invalid",
      message: expect.stringMatching(message),
    });
  }
  expect(await keys(shop.find({ tags: ["new", "sale"] }))).toEqual([]);
  expect(await keys(shop.find({ rush: true }, { key: "guitar" }))).toEqual(["guitar"]);
  expect(await keys(shop.find(["price [usd]<9", "rush=true"]))).toEqual(["guitar"]);
  for (const options of [
    { fields: [] },
    { fields: ["a", "a"] },
    { fields: ["a["] },
    { fields: ["a"], type: "string" },
  ]) {
    await expect(sim.run(shop.createIndex("bad", options))).rejects.toMatchObject({ code: "invalid" });
  }
  await expect(sim.run(shop.createIndex("colour", { fields: ["colour"] }))).rejects.toThrow(/another kind/);
});

test.each([false, true])("a count brings no value, and is right while a replica lags (strong: %s)", async (strong) => {
  const { sim, shop } = await shopOn({ settings: { hintLimitBytes: 0 } }, { strong, sort: "number" }, PATIENT);
  await sim.run(shop.createIndex("byKind", { fields: ["kind"] }));
  await sim.run(shop.putMany(times(40, (at) => [["ada", at], { kind: at % 2, text: "payload" }])));
  await sim.run(shop.put(["bob", 0], { kind: 0 }));
  sim.crash("a");
  await sim.run(shop.deleteMany(times(10, (at) => ["ada", at])));
  intercept(sim, { channel: "bulk" }, "drop");
  await sim.run(sim.restart("a").started);
  const values = intercept(sim, { to: "app", when: ({ bytes }) => bytes.includes("payload") }, "deliver");
  const counts = [shop.query("ada"), shop.scan(), shop.scan({ prefix: "b" }), shop.find({ kind: 0 })];
  expect(await sim.run(Promise.all(counts.map((listing) => listing.count())))).toEqual([30, 31, 1, 16]);
  expect(values.hits).toEqual([]);
  expect(await sim.run(shop.deleteAll("ada"))).toBe(30);
  expect(values.hits).not.toEqual([]);
  expect(await sim.run(shop.scan().count())).toBe(1);
});

test("a backup and a recovery keep a compound index's name and fields", async () => {
  const { sim, shop } = await shopOn(...ONE);
  await sim.run(shop.createIndex("byBoth", { fields: ["x", "y"], global: "hashed" }));
  const rebuilt = rebuildIndex(sim.map(), tableNamed(sim.map(), "shop").indexes[0].id, [sim.id("a")]);
  expect(definitionOf(tableNamed(rebuilt, "shop")).indexes).toEqual([
    { field: "byBoth", fields: ["x", "y"], global: "hashed" },
  ]);
});
