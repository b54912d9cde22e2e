import { afterEach, expect, test, vi } from "vitest";
import { sleep } from "../../src/base/clock.js";
import { Read } from "../../src/client/session/quorum-operations.js";
import * as findCount from "../../src/indexes/find-count.js";
import { TOMBSTONE } from "../../src/model/content.js";
import * as fields from "../../src/model/fields.js";
import { localPrefix } from "../../src/model/key-space.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { TICKS_PER_MS } from "../../src/model/stamp.js";
import { verdictsCall } from "../../src/protocol/lookups.js";
import { comparePageCall, countSpanCall } from "../../src/protocol/replica-listings.js";
import { countCall } from "../../src/protocol/searches.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { tableSpan } from "../../src/ring/position.js";
import { delivered, PATIENT, positionAt, shopOn } from "../replication/listing/stories.js";
import { intercept, withoutRepair } from "../sim/frames.js";

afterEach(() => void vi.restoreAllMocks());

const items = (count, value) => Array.from({ length: count }, (_, at) => [`key${at}`, value(at)]);

async function stageFor(global, options = {}, request = {}) {
  const stage = await shopOn(options, request, PATIENT);
  const { sim, shop } = stage;
  await sim.run(shop.createIndex("byN", { fields: ["kind", "n"], global }));
  const put = async (all, more = {}) => {
    await sim.run(shop.putMany(all, { w: sim.running().length, ...more }));
    await delivered(sim);
  };
  const count = (n = { gte: 0 }, more = {}) => sim.run(shop.find({ kind: "a", n }, more).count());
  return { ...stage, put, count };
}

test.each([undefined, "hashed"])("a long count reads no item, and counts each once: %s", async (global) => {
  const { sim, put, count } = await stageFor(global);
  await put(items(1500, (at) => ({ kind: "a", n: at })));
  const reads = vi.spyOn(Read.prototype, "run");
  const verdicts = intercept(sim, { call: verdictsCall }, "deliver");
  expect([await count(), await count({ lt: 1200 }, { reverse: true })]).toEqual([1500, 1200]);
  expect(verdicts.hits.length > 0).toBe(global !== undefined);
  expect(reads).not.toHaveBeenCalled();

  // These keep their terms. Some gain another in a later stretch, and some expire.
  await put(items(40, (at) => ({ kind: "a", n: [at, 5000] })));
  await put(
    items(10, (at) => ({ kind: "a", n: at })),
    { ttl: "10s" },
  );
  expect(await count()).toBe(1500);
  await sim.advance(10_001);
  expect(await count()).toBe(1490);
});

test("a count through a global index checks large items where they lie", async () => {
  const { put, count } = await stageFor("hashed");
  await put(items(30, (at) => ({ kind: "a", n: at, text: "x".repeat(at === 7 ? 900_000 : 10_000) })));
  const reads = vi.spyOn(Read.prototype, "run");
  expect([await count(), await count({ lt: 10 })]).toEqual([30, 10]);
  expect(reads).not.toHaveBeenCalled();
});

test("a peer checks the large items that it has read in separate turns", async () => {
  const { sim, shop } = await stageFor("hashed", {}, { strong: true });
  await sim.run(shop.putMany(items(4, (at) => ({ kind: "a", n: at, text: "x".repeat(300_000) }))));
  await delivered(sim);
  const events = [];
  const { fieldReader } = fields;
  vi.spyOn(fields, "fieldReader").mockImplementation((paths) => (content) => {
    events.push("check");
    sim.parts("a").clock.soon(() => events.push("turn"));
    return fieldReader(paths)(content);
  });
  expect(await sim.run(shop.find({ kind: "a" }).count())).toBe(4);
  expect(events.join()).toBe("check,turn,".repeat(4).slice(0, -1));
});

test.each([0, 1])("the client counts on by itself if a peer takes too long, after %i batches", async (batches) => {
  const { sim, shop, put, count } = await stageFor("hashed");
  await put(items(1500, (at) => ({ kind: "a", n: at })));
  const { countedBatches } = findCount;
  vi.spyOn(findCount, "countedBatches").mockImplementation(async function* (parts, ...wish) {
    const all = countedBatches(parts, ...wish);
    if (batches > 0) yield (await all.next()).value;
    await sleep(parts.clock, 60_000);
    yield* all;
  });
  const calls = intercept(sim, { call: countCall }, "deliver");
  expect([await count(), calls.hits.length]).toEqual([1500, 1]);
  expect(await sim.run(shop.find({ kind: "a" }, { limit: 1200 }).count())).toBe(1200);
});

test.each([undefined, "hashed"])("a count does not go by a replica that lags: %s", async (global) => {
  const { sim, shop, put, count } = await stageFor(global, { settings: { hintLimitBytes: 0 } });
  await put(items(30, (at) => ({ kind: "a", n: at })));
  sim.crash("c");
  await sim.run(shop.putMany(items(10, () => ({ kind: "b" }))));
  await sim.run(sim.restart("c").started);
  sim.crash("a");
  expect(await count()).toBe(20);
});

test("a count looks each candidate up on one replica, and on two only where their leaves differ", async () => {
  const { sim, put, count } = await stageFor("hashed");
  await put(items(30, (at) => ({ kind: "a", n: at })));
  const position = positionAt(sim, "key7");
  const reads = vi.spyOn(Read.prototype, "run");
  const peeks = sim.running().map((name) => vi.spyOn(sim.parts(name).store, "peek"));
  const lookups = () => peeks.flatMap((peek) => peek.mock.calls).filter(([at]) => at === position).length;
  expect([await count(), lookups()]).toEqual([30, 1]);

  withoutRepair(sim);
  for (const [origin, name] of sim.running().entries()) {
    const stamp = { time: TICKS_PER_MS * Math.ceil(sim.parts(name).clock.now()), origin };
    for (let at = 0; at < 200; at++)
      sim.parts(name).store.apply(positionAt(sim, `other${at}`), encodeOverwrite(stamp, TOMBSTONE));
  }
  await sim.advance(50);
  expect([await count(), lookups()]).toEqual([30, 4]);
  expect(reads).not.toHaveBeenCalled();
});

test.each(["a", "b", "c", "d"])("a count loses no item because the clock of %s is fast", async (name) => {
  const { sim, shop } = await stageFor("hashed", { peers: ["a", "b", "c", "d"] });
  await sim.run(
    shop.putMany(
      items(60, (at) => ({ kind: "a", n: at })),
      { w: 3, ttl: "1m" },
    ),
  );
  await delivered(sim);
  const clients = await sim.run(Promise.all(sim.running().map((at) => sim.connect(at + at, [at], { direct: false }))));
  sim.machine(name).process.skewMs = 120_000;
  const counts = clients.map((db) => db.table("shop").find({ kind: "a" }).count());
  expect(await sim.run(Promise.all(counts))).toEqual([60, 60, 60, 60]);
});

test("an entry that damage has left behind is not counted, even after a restart", async () => {
  const { sim, put, count } = await stageFor(undefined, { peers: ["a"] }, { replicas: 1 });
  await put(items(3, (at) => ({ kind: "a", n: at })));
  const { id, indexes } = tableNamed(sim.map(), "shop");
  const prefix = localPrefix(indexes[0].id);
  const { store } = sim.parts("a");
  const [{ position, record }] = store.scan({ start: prefix, end: `${prefix}\xff` }, { limit: 1 });
  await put([["key0", { kind: "b" }]]);
  store.addDerived([[position, record]]);
  await sim.run(sim.machine("a").peer.member.indexer.reindex(tableSpan(id)));
  await sim.run(sim.restart("a").started);
  expect(await count()).toBe(2);
});

test("a count of a span goes by no one replica's records or clock", async () => {
  const { sim, shop } = await shopOn({ settings: { hintLimitBytes: 0 } }, { sort: "number" }, PATIENT);
  const put = (sorts, options) =>
    sim.run(
      shop.putMany(
        sorts.map((sort) => [["key", sort], sort]),
        options,
      ),
    );
  await put([1, 2, 3], { w: 3, ttl: "1m" });
  const clients = await sim.run(
    Promise.all(["a", "b", "c"].map((name) => sim.connect(name + name, [name], { direct: false }))),
  );
  const counts = () => sim.run(Promise.all(clients.map((db) => db.table("shop").query("key").count())));
  const pages = intercept(sim, { call: comparePageCall }, "deliver");
  expect([await counts(), pages.hits.length]).toEqual([[3, 3, 3], 0]);
  sim.machine("a").process.skewMs = 120_000;
  expect(await counts()).toEqual([3, 3, 3]);
  sim.machine("a").process.skewMs = 0;

  // Every replica is left with two items, but not the same two.
  withoutRepair(sim);
  const stamp = { time: TICKS_PER_MS * Math.ceil(sim.parts("a").clock.now() + 1000), origin: 1 };
  for (const name of ["b", "c"])
    sim.parts(name).store.apply(positionAt(sim, ["key", 1]), encodeOverwrite(stamp, TOMBSTONE));
  sim.parts("a").store.apply(positionAt(sim, ["key", 2]), encodeOverwrite(stamp, TOMBSTONE));
  await sim.advance(50);
  expect(await sim.run(clients[0].table("shop").query("key").count())).toBe(1);
});

test("a count of a span takes no page because replicas differ just outside it", async () => {
  const { sim, shop } = await shopOn({}, { sort: "number" }, PATIENT);
  await sim.run(
    shop.putMany(
      [1, 2, 3, 4].map((sort) => [["key", sort], sort]),
      { w: 3 },
    ),
  );
  const count = () => sim.run(shop.query("key", { from: 2, to: 3.5 }).count());
  const [pages, spans] = [comparePageCall, countSpanCall].map((call) => intercept(sim, { call }, "deliver").hits);
  expect([await count(), spans.length]).toEqual([2, 1]);
  withoutRepair(sim);
  for (const [origin, name] of sim.running().entries()) {
    const stamp = { time: TICKS_PER_MS * Math.ceil(sim.parts(name).clock.now() + 1000), origin };
    sim.parts(name).store.apply(positionAt(sim, ["key", 4]), encodeOverwrite(stamp, TOMBSTONE));
  }
  await sim.advance(50);
  expect([await count(), spans.length, pages.length]).toEqual([2, 3, 0]);
});
