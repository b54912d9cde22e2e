import { expect, test } from "vitest";
import { TOMBSTONE } from "../../src/model/content.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { TICKS_PER_MS } from "../../src/model/stamp.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { tableSpan } from "../../src/ring/position.js";
import { delivered, localEntries, notesOn, PATIENT, shopOn } from "../replication/listing/stories.js";
import { simulate } from "../sim/cluster.js";

const KINDS = [undefined, "hashed", "ordered"];
const FOUR = ["a", "b", "c", "d"];
const numbered = (count) => Array.from({ length: count }, (_, at) => `key${String(at).padStart(4, "0")}`);
const painted = (keys, colour) => keys.map((key) => [key, { colour }]);
const entriesOf = (sim) => tableSpan(sim.map().tables.find(({ indexOf }) => indexOf).id);
const liveEntries = (sim, name) => sim.parts(name).store.summarize(entriesOf(sim)).live;

test.each(KINDS)("a write is found at once by a local index, and within a second by a global: %s", async (global) => {
  const { sim, shop, keys } = await shopOn({ peers: FOUR });
  await sim.run(shop.createIndex("colour", { global }));
  for (let round = 1; round <= 10; round++) {
    await sim.run(shop.put("guitar", { colour: `c${round}` }));
    expect(await keys(shop.find({ colour: `c${round - 1}` }))).toEqual([]);
    if (global) await sim.advance(900);
    const listing = shop.find({ colour: `c${round}` });
    expect(await keys(listing)).toEqual(["guitar"]);
    expect(listing.explain().ranges).toBe(global ? 1 : tableNamed(sim.map(), "shop").ring.length);
  }
});

test.each(KINDS)("an index agrees with a scan after repair, expiry, a bulk load and moves: %s", async (global) => {
  const { sim, db, shop, keys } = await shopOn({ haste: 20, settings: { hintLimitBytes: 0 } }, {}, PATIENT);
  const all = numbered(120);
  const expectAgreement = async (reds, options = {}) => {
    await delivered(sim);
    const scanned = await sim.run(shop.scan().toArray());
    for (const colour of ["red", "blue"]) {
      const expected = scanned.filter(({ value }) => value.colour === colour).map(({ key }) => key);
      if (colour === "red") expect(expected).toHaveLength(reds);
      expect(await keys(shop.find({ colour }, options))).toEqual(expected.sort());
    }
  };
  await sim.run(shop.createIndex("colour", { global }));
  await sim.run(shop.putMany(painted(all, "red")));
  await expectAgreement(120);

  sim.crash("c");
  await sim.run(shop.putMany(painted(all.slice(0, 40), "blue")));
  await sim.run(sim.restart("c").started);
  await sim.settle();
  await sim.run(db.repair());
  await expectAgreement(80, { r: 1 });

  await sim.run(shop.putMany(painted(all.slice(100), "red"), { ttl: "1s" }));
  await sim.advance(1001);
  await expectAgreement(60);

  await sim.run(sim.add("d").started);
  await sim.settle();
  await sim.run(db.cluster.leave("a:7100"));
  await sim.poll(() => !sim.running().includes("a"));
  await expectAgreement(60);
  // Nothing is left of the entries of changed, purged and moved items.
  const entries = global ? liveEntries : localEntries;
  await sim.poll(() => sim.running().every((name) => entries(sim, name) === 100), 120_000);
});

test("changes that wait for a global index show as lag, and outlive a power cut", async () => {
  const { sim, db, shop, keys } = await shopOn({ peers: ["a", "b"] }, { replicas: 1 });
  await sim.run(shop.createIndex("colour", { global: "ordered" }));
  await sim.settle();
  const keeper = sim.nameOf(sim.map().tables.find(({ indexOf }) => indexOf).ring[0].replicas[0]);
  const writer = keeper === "a" ? "b" : "a";
  const own = numbered(40).filter((key) => sim.owners(key, "shop")[0] === writer);
  sim.crash(keeper);
  await sim.run(shop.putMany(painted(own, "red")));
  await sim.advance(5000);
  const { indexes, problems } = await sim.run(db.status());
  expect(indexes).toMatchObject([{ backlog: own.length, lagMs: expect.closeTo(5000, -3) }]);
  expect(problems).toContainEqual(expect.stringMatching(/index on colour of shop is .* behind/));

  await sim.run(Promise.all([sim.restart(writer).started, sim.restart(keeper).started]));
  await sim.settle();
  await delivered(sim);
  await sim.advance(200);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(own);
  expect(await sim.run(shop.describeIndex("colour"))).toMatchObject({ backlog: 0, lagMs: 0 });
});

test("a peer that is lost with notes in its outbox takes no entry with it", async () => {
  const { sim, db, shop, keys } = await shopOn({ peers: FOUR }, {}, PATIENT);
  await sim.run(shop.createIndex("colour", { global: "hashed" }));
  const all = numbered(60);
  await sim.run(shop.putMany(painted(all, "red")));
  expect(notesOn(sim, "d")).toBeGreaterThan(0);
  sim.crash("d");
  await sim.poll(() => ["a", "b", "c"].every((name) => sim.parts(name).membership.liveness(sim.id("d")) === "dead"));
  await sim.run(db.cluster.remove("d:7100"));
  await sim.settle();
  await delivered(sim);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(all);
});

test("a global entry that was deleted while its item had expired comes back with the item", async () => {
  const { sim, shop, keys } = await shopOn({});
  await sim.run(shop.createIndex("colour", { global: "hashed" }));
  await sim.run(shop.put("guitar", { colour: "red" }, { ttl: "1s" }));
  await sim.advance(1500);
  // As a replica that purges the item before the others does.
  for (const name of sim.running()) {
    const { store, clock } = sim.parts(name);
    const [{ position }] = store.scan(entriesOf(sim), { limit: 1 });
    store.apply(
      position,
      encodeOverwrite({ time: TICKS_PER_MS * (Math.floor(clock.now()) - 100), origin: 1 }, TOMBSTONE),
    );
  }
  await sim.poll(() => sim.running().every((name) => liveEntries(sim, name) === 0));
  await sim.run(shop.put("guitar", { colour: "red" }));
  await sim.advance(900);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(["guitar"]);
});

test.each(KINDS)(
  "a build is unavailable until done, takes writes, and leaves nothing if dropped: %s",
  async (global) => {
    const { sim, db, shop, keys } = await shopOn({}, {}, PATIENT);
    const all = numbered(600);
    await sim.run(shop.putMany(painted(all, "red"), { w: 3 }));
    await expect(keys(shop.find({ colour: "red" }))).rejects.toThrow(/ringlet index create colour --table shop/);
    await sim.run(shop.createIndex("colour", { global, wait: false }));
    await expect(keys(shop.find({ colour: "red" }))).rejects.toMatchObject({ code: "unavailable" });
    const restarted = sim.restart("b").started;
    await sim.run(shop.putMany(painted(all.slice(0, 50), "blue")));
    const progress = [];
    await sim.run(
      Promise.all([restarted, shop.createIndex("colour", { global, onProgress: (p) => progress.push(p) })]),
    );
    expect(progress.at(-1)).toBe(1);
    expect(await keys(shop.find({ colour: "red" }))).toEqual(all.slice(50));

    await sim.settle();
    expect((await sim.run(db.listTables())).map(({ name }) => name)).toEqual(["default", "shop"]);
    expect((await sim.run(db.status())).self.items).toBe(600);
    await expect(keys(db.table("shop/colour").scan())).rejects.toMatchObject({ code: "no-such-table" });

    await sim.run(shop.dropIndex("colour"));
    const held = (name) => sim.parts(name).store.totals({ start: "\0", end: "\xff" }).count;
    await sim.poll(() => sim.running().every((name) => held(name) === 600));
  },
);

test("odd values block no write, are counted, and are found by no search that they do not match", async () => {
  const { sim, shop, keys } = await shopOn({});
  const elements = (count) => Array.from({ length: count }, (_, at) => `e${at}`);
  const long = "y".repeat(500_000);
  const colours = { number: 7, object: {}, lone: "\ud800", none: null, long, most: elements(10_000) };
  const values = Object.entries({ ...colours, more: elements(10_001) }).map(([key, colour]) => [key, { colour }]);
  await sim.run(shop.putMany([...values, ["text", "colour"]], { w: 3 }));
  await sim.run(shop.createIndex("colour"));
  expect(await sim.run(shop.describeIndex("colour"))).toMatchObject({ built: true, leftOut: 4 });
  expect(await keys(shop.find({ colour: { gte: "e99" } }))).toEqual(["long", "most"]);
  expect(await keys(shop.find({ colour: long }))).toEqual(["long"]);
  expect(await keys(shop.find({ colour: `${long}y` }))).toEqual([]);
  await sim.run(shop.delete("number", { w: 3 }));
  expect(await sim.run(shop.describeIndex("colour"))).toMatchObject({ leftOut: 3 });
});

test("a cursor outlives the build of the index that gave it", async () => {
  const { sim, shop, keys } = await shopOn({});
  await sim.run(shop.putMany(painted(numbered(5), "red")));
  await sim.run(shop.createIndex("colour"));
  const { items, cursor } = await sim.run(shop.find({ colour: "red" }, { limit: 2 }).page());
  await sim.run(shop.dropIndex("colour"));
  await sim.run(shop.createIndex("colour", { global: "hashed" }));
  const rest = await keys(shop.find({ colour: "red" }, { cursor }));
  expect([...items.map(({ key }) => key), ...rest].sort()).toEqual(numbered(5));
});

test("a key that is present but undefined is refused, and never widens a search to every key", async () => {
  const sim = await simulate({ seed: 40, peers: ["a"] });
  const tasks = (await sim.run(sim.connect("app", ["a"]))).table("default");
  await sim.run(tasks.createIndex("status"));
  const found = tasks.find({ status: "open" }, { key: undefined }).toArray();
  await expect(sim.run(found)).rejects.toMatchObject({ code: "invalid", message: expect.stringMatching(/key/) });
});
