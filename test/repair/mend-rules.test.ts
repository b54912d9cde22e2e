import { expect, test } from "vitest";
import { HINT_PREFIXES, localPrefix, PROMISE_PREFIX } from "../../src/model/key-space.js";
import { encodeOverwrite, encodeStrong } from "../../src/model/record.js";
import { absentState } from "../../src/model/strong-record.js";
import { lossesCall } from "../../src/protocol/mending.js";
import { replicaWriteCall } from "../../src/protocol/replicas.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { spanAt, tableSpan } from "../../src/ring/position.js";
import type { Sim } from "../sim/cluster.js";
import { all, damageable, fill, flush, holdMending, lose, lostOn, untilMended } from "./damage.js";
import { ABC, hintsOn, keysOf, numbered, obstruct, plant, rangeOfKey, recordOn, untilHealthy } from "./stories.js";

const ONE_RANGE = { partitioning: "fixed", ranges: 1 } as const;
const recordAt = (time: number) =>
  encodeOverwrite({ time, origin: 1 }, { kind: "text", expiresAt: 0, bytes: Buffer.from("old") });

/** As if a block over the position had failed, and left what is there showing. */
const uncover = (sim: Sim, name: string, position: string, record?: Buffer) => {
  const { store } = sim.parts(name);
  store.parts.tree.lose(spanAt(position), "a test");
  if (record) store.unguarded.apply(position, record);
};

async function purged(options = {}) {
  const sim = await damageable(2, ABC, 50);
  const db = await sim.client("x");
  await db.createTable("t", { ...ONE_RANGE, ...options });
  await db.table("t").put("k", "old");
  await sim.poll(() => recordOn(sim, "b", "k", "t") !== undefined);
  const old = recordOn(sim, "b", "k", "t");
  await db.table("t").delete("k");
  await sim.poll(() => ABC.every((name) => !recordOn(sim, name, "k", "t")));
  return { sim, db, old, position: sim.position("k", "t") };
}

test("a peer waits for every replica that may be the other holder of its write, and is in no quorum meanwhile", async () => {
  const sim = await damageable(1);
  const db = await sim.client("x");
  for (const name of ABC) obstruct(sim, name, (_, peer) => name === "a" || peer === "a");
  obstruct(sim, "c", () => true);
  await plant(sim, ["b"], ["k"], 5);
  await flush(sim, ["b"]);
  await plant(sim, ["a"], ["k"], 5);
  lose(sim, "b", sim.position("k"));
  sim.crash("a");
  await sim.advance(20_000);
  expect(sim.machine("b").peer.member.repair.mender.report().waitsFor).toMatch(/2 good copies.*a:7100/);
  await expect(db.get("k")).rejects.toThrow();
  await expect(db.put("k", "new", { after: null })).rejects.toThrow();
  await sim.run(Promise.all([sim.restart("a").started, sim.restart("b").started]));
  await untilMended(sim);
  expect(recordOn(sim, "b", "k").includes(Buffer.alloc(100, 5))).toBe(true);
});

test.each(["compare", "any"])(
  "a record that one source missed is kept while the other fails %s call",
  async (failing) => {
    const sim = await damageable(1);
    const db = await sim.client("x");
    await db.createTable("t", { ...ONE_RANGE, strong: true });
    await fill(sim, "t", numbered(100));
    for (const name of ["a", "c"]) obstruct(sim, name, () => true);
    obstruct(sim, "b", (call, peer) => peer === "c" && (failing === "any" || call === failing));
    for (const key of keysOf(50)) sim.parts("a").store.drop(sim.position(key, "t"));
    const { store } = sim.parts("b");
    store.parts.tree.lose(tableSpan(tableNamed(sim.map(), "t").id), "a test");
    await sim.advance(5000);
    expect(lostOn(sim, "b")).toHaveLength(1);
    expect(keysOf(100).filter((key) => !store.unguarded.get(sim.position(key, "t")))).toEqual([]);
  },
);

test("a source that fails holds up no mending while enough others answer", async () => {
  const sim = await damageable(1, [...ABC, "d", "e"]);
  await (await sim.client("x")).createTable("t", { ...ONE_RANGE, replicas: 5, strong: true });
  obstruct(sim, "b", (_, peer) => peer === "e");
  const ballot = { generation: 1, counter: 1, peer: sim.id("b") };
  uncover(sim, "b", sim.position("k", "t"), encodeStrong({ ballot, sequence: 1, state: absentState(5) }));
  await untilMended(sim);
  expect(recordOn(sim, "b", "k", "t")).toBeUndefined();
});

test("a write that a peer acknowledged and lost can no longer complete its quorum", async () => {
  const sim = await damageable(1);
  const write = { position: sim.position("k"), generation: rangeOfKey(sim, "k").generation, record: recordAt(5) };
  const send = (to: string) => sim.run(sim.parts("a").links.ask(sim.id(to), replicaWriteCall, write));
  await send("b");
  await flush(sim, ["b"]);
  lose(sim, "b", write.position);
  await untilMended(sim);
  await expect(send("c")).rejects.toMatchObject({ code: "stale-map" });
});

test("a peer that has lost a promise takes nothing under a lower ballot, and needs no copy to serve again", async () => {
  const sim = await damageable(1);
  const db = await sim.client("x");
  await db.createTable("t", { ...ONE_RANGE, strong: true });
  const { start, generation } = rangeOfKey(sim, "k", "t");
  const claim = (counter: number) => {
    const ballot = { generation, counter, peer: sim.id("a") };
    const request = { position: start, generation, step: "claim", ballot, digest: 0, record: undefined } as const;
    return sim.run(sim.parts("a").links.ask(sim.id("b"), fencedCall, request));
  };
  await claim(9);
  await flush(sim, ["b"]);
  sim.crash("c");
  lose(sim, "b", PROMISE_PREFIX + start);
  await untilMended(sim);
  await expect(claim(3)).rejects.toMatchObject({ code: "stale-map" });
  await db.table("t").put("k", 1);
});

test.each([{}, { strong: true }])("an uncovered version does not revive a purged key: %o", async (options) => {
  const { sim, db, old, position } = await purged(options);
  uncover(sim, "b", position, old);
  await untilMended(sim);
  await untilHealthy(sim, db);
  for (const name of ABC) expect(recordOn(sim, name, "k", "t")).toBeUndefined();
});

test("nor does it once a merge has lowered the range's purge level", async () => {
  const { sim, db, old, position } = await purged();
  const lower = (table) => ({ ...table, ring: table.ring.map(({ purged: _, ...range }) => range) });
  await sim.run(sim.machine("b").peer.member.agreement.change((map) => ({ ...map, tables: map.tables.map(lower) })));
  uncover(sim, "b", position, old);
  await untilMended(sim);
  expect(recordOn(sim, "b", "k", "t")).toBeUndefined();
  await untilHealthy(sim, db);
});

test("nor does it become the sibling of a later write", async () => {
  const { sim, db, old, position } = await purged();
  obstruct(sim, "b", () => !recordOn(sim, "a", "k", "t"));
  uncover(sim, "b", position, old);
  await db.table("t").put("k", "new", { after: null });
  await untilMended(sim);
  expect(recordOn(sim, "b", "k", "t").includes("old")).toBe(false);
});

test("nor does an uncovered stand-in's copy", async () => {
  const { sim, db, old, position } = await purged();
  uncover(sim, "b", HINT_PREFIXES.standIn + position, old);
  await untilMended(sim);
  await untilHealthy(sim, db);
  expect(await db.table("t").get("k")).toBeUndefined();
});

test("a recent write that only the damaged peer has is kept, but a strong record that nobody else has is not", async () => {
  const sim = await damageable(1);
  const db = await sim.client("x");
  await db.createTable("t", { ...ONE_RANGE, strong: true });
  const ballot = { generation: 1, counter: 1, peer: sim.id("b") };
  uncover(sim, "b", sim.position("k"), recordAt(5));
  uncover(sim, "b", sim.position("k", "t"), encodeStrong({ ballot, sequence: 1, state: absentState(5) }));
  await untilMended(sim);
  await untilHealthy(sim, db);
  expect(await db.get("k")).toMatchObject({ value: "old" });
  expect(recordOn(sim, "b", "k", "t")).toBeUndefined();
});

test.each([
  ["its copy", ""],
  ["its stand-in copies", HINT_PREFIXES.standIn],
])("no purge passes a range while a peer has lost some of %s", async (_, prefix) => {
  const sim = await damageable(2, ABC, 50);
  const db = await sim.client("x");
  await db.createTable("t", { ...ONE_RANGE, replicas: prefix ? 3 : 1 });
  const [name] = sim.owners("k", "t");
  const release = holdMending(sim, name);
  uncover(sim, name, prefix + sim.position("other", "t"));
  await db.table("t").delete("k");
  await db.delete("k");
  await sim.poll(() => !recordOn(sim, "a", "k"));
  await sim.advance(5000);
  expect(rangeOfKey(sim, "k", "t").purged).toBeUndefined();
  release();
  const spans = lostOn(sim, name).map(({ start, end }) => ({ start, end }));
  await sim.run(sim.machine(name).peer.member.repair.mender.accept({ step: "serve", spans }));
  await sim.poll(() => rangeOfKey(sim, "k", "t").purged !== undefined);
});

test.each([{}, { strong: true }])("a damaged peer hands requests on, and none is retried: %o", async (options) => {
  const sim = await damageable(1);
  await (await sim.client("x")).createTable("t", { ...ONE_RANGE, ...options });
  await fill(sim, "t", numbered(50));
  const [name] = sim.owners("key-7", "t");
  const table = (await sim.client("y", [name], { direct: false, retryFor: "0ms" })).table("t");
  holdMending(sim, name);
  lose(sim, name, sim.position("key-7", "t"));
  await sim.advance(1000);
  expect(await table.get("key-7")).toMatchObject({ value: "value" });
  await table.put("key-7", "new");
  expect(await table.get("key-7")).toMatchObject({ value: "new" });
  expect(await sim.run(all(table.scan()))).toHaveLength(50);
});

test("a span that stays lost stops no repair of other keys, even in its own range", async () => {
  const sim = await damageable(1);
  holdMending(sim, "b");
  const lost = sim.position("lost");
  uncover(sim, "b", lost);
  await sim.advance(1000);
  await plant(sim, ["a"], keysOf(300), 5);
  await sim.poll(() => keysOf(300).every((key) => recordOn(sim, "b", key)));
  const neighbour = keysOf(3000).findLast((key) => rangeOfKey(sim, key) === rangeOfKey(sim, "lost"));
  const { store } = sim.parts("a");
  for (const position of [lost, sim.position(neighbour)]) store.apply(HINT_PREFIXES.standIn + position, recordAt(6));
  await sim.run(store.sync());
  await sim.poll(() => hintsOn(sim, "a").count === 1);
  expect(recordOn(sim, "b", neighbour)).toEqual(recordAt(6));
});

test("a peer mends from replicas whose release cannot be asked for its losses", async () => {
  const sim = await damageable(1);
  await fill(sim, "default", numbered(50));
  for (const name of ["a", "c"]) sim.parts(name).handlers.byCode.delete(lossesCall.code);
  lose(sim, "b", sim.position("key-7"));
  await untilMended(sim);
  expect(recordOn(sim, "b", "key-7")).toEqual(recordOn(sim, "a", "key-7"));
});

test("a loss that begins between two tables is mended", async () => {
  const sim = await damageable(1);
  const { end } = tableSpan(tableNamed(sim.map(), "default").id);
  sim.parts("b").store.parts.tree.lose({ start: end.slice(0, 4), end }, "a test");
  await untilMended(sim);
  expect(sim.machine("b").peer.member.repair.mender.report()).toEqual({ mended: 1 });
});

test("what is lost of a dropped table needs no copy", async () => {
  const sim = await damageable(1);
  const db = await sim.client("x");
  await db.createTable("t", { replicas: 1 });
  await fill(sim, "t", numbered(50));
  const [name] = sim.owners("key-7", "t");
  lose(sim, name, sim.position("key-7", "t"));
  await db.dropTable("t");
  await untilMended(sim);
  await untilHealthy(sim, db);
});

async function indexed() {
  const sim = await damageable(1);
  const db = await sim.client("x");
  await db.createTable("t", { partitioning: "fixed", ranges: 8 });
  await db.table("t").createIndex("n", { type: "number" });
  await fill(
    sim,
    "t",
    keysOf(100).map((key) => [key, { n: 1 }]),
  );
  const start = localPrefix(tableNamed(sim.map(), "t").indexes[0].id);
  const entriesOn = (name: string) =>
    sim
      .parts(name)
      .store.scan({ start, end: `${start}\xff\xff` }, { limit: 1000 })
      .map(({ position }) => position);
  const find = (n: number) => sim.run(all(db.table("t").find({ n })));
  return { sim, db, entriesOn, find };
}

test("lost index entries are derived again", async () => {
  const { sim, db, entriesOn, find } = await indexed();
  lose(sim, "b", entriesOn("b")[50]);
  expect(await find(1)).toHaveLength(100);
  await untilMended(sim);
  await sim.poll(() => entriesOn("b").length === 100);
  await untilHealthy(sim, db);
});

test("a mended item has its entries, though the version that the damage uncovered had the same terms", async () => {
  const { sim, db, entriesOn } = await indexed();
  const { store } = sim.parts("b");
  const before = entriesOn("b");
  store.addDerived([[before.find((entry) => entry.endsWith("key-7")), undefined]]);
  uncover(sim, "b", sim.position("key-7", "t"));
  await untilMended(sim);
  expect(entriesOn("b")).toEqual(before);
  await untilHealthy(sim, db);
});

test("a search takes no peer's word for a range that it has lost, and asks it about the others", async () => {
  const { sim, find } = await indexed();
  const other = keysOf(100).find((key) => rangeOfKey(sim, key, "t") !== rangeOfKey(sim, "key-7", "t"));
  for (const name of ["a", "b"]) holdMending(sim, name);
  uncover(sim, "a", sim.position("key-7", "t"));
  uncover(sim, "b", sim.position(other, "t"));
  await sim.advance(1000);
  expect(await find(1)).toHaveLength(100);
  uncover(sim, "b", sim.position("key-7", "t"));
  await expect(find(3)).rejects.toThrow(/damaged/);
  expect(lostOn(sim, "a")).toHaveLength(1);
});
