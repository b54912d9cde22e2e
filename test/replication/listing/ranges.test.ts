import { expect, test, vi } from "vitest";
import { rangeAt, tableNamed } from "../../../src/ring/cluster-map.js";
import { splitRanges } from "../../ring/single-edits.js";
import { delivered, editMap, PATIENT, positionAt, shopOn } from "./stories.js";

vi.setConfig({ testTimeout: 180_000 });

const numbered = (count) => Array.from({ length: count }, (_, at) => `key${String(at).padStart(5, "0")}`);
const refusal = (code, message = /./) => ({ code, message: expect.stringMatching(message) });

test.each([false, true])("3,000 items list whole as ranges move, and never short (strong: %s)", async (strong) => {
  const { sim, shop, keys } = await shopOn({}, { strong, replicas: 2 }, { retryFor: "2s" });
  const all = numbered(3000);
  await sim.run(Promise.all([shop.createIndex("near"), shop.createIndex("far", { global: "hashed" })]));
  await sim.run(shop.putMany(all.map((key) => [key, { near: "x", far: "x" }])));
  await delivered(sim);
  const listings = [(o) => shop.scan(o), (o) => shop.find({ near: "x" }, o), (o) => shop.find({ far: "x" }, o)];

  const progress = listings.map((open) => ({ open, listed: [], cursor: undefined }));
  let pagesDuringMoves = 0;
  for (let round = 0; round === 0 || progress.some(({ cursor }) => cursor); round++) {
    if (round === 1 || round === 4) await sim.run(sim.add(`new${round}`).started);
    if (round === 1) await sim.until(() => tableNamed(sim.map(), "shop").ring.some(({ next }) => next));
    await editMap(sim, (map) => splitRanges(map, [positionAt(sim, all[round])]));
    for (const listing of progress.filter(({ cursor }) => round === 0 || cursor)) {
      pagesDuringMoves += Number(tableNamed(sim.map(), "shop").ring.some(({ next }) => next));
      const { items, cursor } = await sim.run(listing.open({ limit: 400, cursor: listing.cursor }).page());
      listing.listed.push(...items.map(({ key }) => key));
      listing.cursor = cursor;
    }
  }
  expect(pagesDuringMoves).toBeGreaterThan(0);
  for (const { listed } of progress) expect(listed.sort()).toEqual(all);

  await sim.settle();
  for (const id of rangeAt(tableNamed(sim.map(), "shop"), positionAt(sim, all[0])).replicas) sim.crash(sim.nameOf(id));
  for (const open of listings) await expect(keys(open({}))).rejects.toMatchObject(refusal("unavailable"));
});

test.each([false, true])("a long run of tombstones ends no listing early (strong: %s)", async (strong) => {
  const { sim, shop } = await shopOn({}, { strong, sort: "number" });
  const dead = Array.from({ length: 4000 }, (_, at) => ["queue", at + 1]);
  await sim.run(shop.putMany([0, 9999].map((sort) => [["queue", sort], "live"])));
  await sim.run(Promise.all(dead.map((key) => shop.delete(key))));
  for (const reverse of [false, true]) {
    const first = await sim.run(shop.query("queue", { reverse, limit: 1 }).page());
    const began = sim.scheduler.time;
    const second = await sim.run(shop.query("queue", { reverse, limit: 1, cursor: first.cursor }).page());
    expect([...first.items, ...second.items].map(({ sort }) => sort)).toEqual(reverse ? [9999, 0] : [0, 9999]);
    expect(sim.scheduler.time - began).toBeLessThan(200);
  }
});

test.each([false, true])("a replica that missed writes misleads no listing (strong: %s)", async (strong) => {
  const { sim, db, shop, keys } = await shopOn({ settings: { hintLimitBytes: 0 } }, { strong }, PATIENT);
  const all = numbered(40);
  await sim.run(shop.createIndex("colour"));
  await sim.run(shop.putMany(all.slice(0, 30).map((key) => [key, { colour: "red" }])));
  sim.crash("c");
  await sim.run(Promise.all(all.slice(0, 10).map((key) => shop.delete(key))));
  await sim.run(shop.putMany(all.slice(20).map((key) => [key, { colour: "blue" }])));
  sim.crash("a");
  await sim.run(sim.restart("c").started);
  const behind = (await sim.run(sim.connect("late", ["c"], { ...PATIENT, direct: false }))).table("shop");
  expect(await keys(behind.find({ colour: "blue" }))).toEqual(all.slice(20));
  expect(await keys(behind.find({ colour: "red" }))).toEqual(all.slice(10, 20));
  const listed = await sim.run(behind.scan().toArray());
  expect(listed.map(({ key }) => key).sort()).toEqual(all.slice(10));
  expect(listed[0].version).toBe((await sim.run(db.table("shop").get(listed[0].key))).version);
});

test("an ordered scan asks only the ranges that it needs, and ring shows their keys", async () => {
  const { sim, db, shop, keys } = await shopOn({}, { ordered: true, splitAt: ["g", "n", "t"] });
  await sim.run(shop.putMany(["fig", "kiwi", "lime", "pear", "yam"].map((key) => [key, key])));
  const listing = shop.scan({ from: "h", to: "n" });
  expect(await keys(listing)).toEqual(["kiwi", "lime"]);
  expect(listing.explain()).toEqual({ ranges: 1, peers: 2 });
  expect(await sim.run(db.where("kiwi", "shop"))).toMatchObject({ fromKey: { key: "g" }, toKey: { key: "n" } });
});

test("a conflict is listed once, with all of its values", async () => {
  const { sim, shop } = await shopOn({});
  await sim.run(shop.createIndex("n", { type: "number" }));
  for (const n of [1, 2]) await sim.run(shop.put("cart", { n }, { after: null }));
  for (const listing of [shop.scan(), shop.find({ n: { gt: 0 } }), shop.find({ n: 2 })]) {
    const values = expect.arrayContaining([{ n: 1 }, { n: 2 }]);
    expect(await sim.run(listing.toArray())).toEqual([{ key: "cart", values, version: expect.any(String) }]);
  }
});

test("a cursor fits only the query that gave it", async () => {
  const { sim, db, shop } = await shopOn({}, { sort: "string" });
  const twin = await sim.run(db.createTable("twin", { sort: "string" }));
  for (const table of [shop, twin]) {
    await sim.run(table.putMany(["a", "b", "c"].map((sort) => [["k", sort], { colour: "red" }])));
    await sim.run(table.createIndex("colour"));
  }
  const queries = [shop, twin].flatMap((table) => [
    (o) => table.query("k", o),
    (o) => table.query("k", { ...o, reverse: true }),
    (o) => table.query("k", { ...o, to: "z" }),
    (o) => table.scan(o),
    (o) => table.scan({ ...o, prefix: "k" }),
    (o) => table.find({ colour: "red" }, o),
    (o) => table.find({ colour: "red" }, { ...o, key: "k" }),
    (o) => table.find({ colour: { gt: "a" } }, o),
  ]);
  for (const own of queries) {
    const { cursor } = await sim.run(own({ limit: 1 }).page());
    expect(await sim.run(own({ cursor }).toArray())).toHaveLength(2);
    const wrong = [own({ cursor: cursor.slice(0, -2) }), ...queries.filter((q) => q !== own).map((q) => q({ cursor }))];
    for (const listing of wrong)
      await expect(sim.run(listing.page())).rejects.toMatchObject(refusal("invalid", /cursor/));
  }
});

test("a client with an old map lists a table that was made anew", async () => {
  const { sim, shop, keys } = await shopOn({});
  const other = await sim.run(sim.connect("other", ["b"]));
  await sim.run(other.dropTable("shop"));
  await sim.run((await sim.run(other.createTable("shop"))).put("new", 1));
  expect(await keys(shop.scan())).toEqual(["new"]);
});
