import { expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { deliverCall } from "../../src/protocol/reconcile.js";
import { replicaWriteCall } from "../../src/protocol/replicas.js";
import { holdersOf, rangesOf, tableNamed } from "../../src/ring/cluster-map.js";
import { editRanges } from "../../src/ring/next-map.js";
import { contains } from "../../src/ring/position.js";
import { withMerges, withSplits } from "../../src/ring/range-edits.js";
import { moving, operatorOf } from "../rebalance/stories.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { withoutRepair } from "../sim/frames.js";
import {
  ABC,
  countOn,
  deleteAll,
  hintsOn,
  keysOf,
  meterWire,
  numbered,
  obstruct,
  rangeOfKey,
  recordOn,
  untilInStep,
} from "./stories.js";

const MINUTE = 60_000;
const TEN_YEARS = 10 * 365 * 24 * 60 * MINUTE;
const merge = (values: unknown[]) => values.sort().join();

const untilCount = (sim: Sim, count: number, table = "default", limitMs = MINUTE, names = sim.running()) =>
  sim.poll(() => names.every((name) => countOn(sim, name, table) === count), limitMs, `${count} records on each peer`);

test("deleted items are gone within a minute, while their neighbours are being overwritten", async () => {
  const sim = await simulate({ seed: 21, peers: ABC });
  const db = await sim.client("app");
  await db.putMany(numbered(1000));
  await deleteAll(sim, keysOf(900));
  const writer = await sim.run(sim.connect("writer", ABC));
  let writing = true;
  const traffic = (async () => {
    for (let count = 0; writing; count++) {
      await writer.put(`key-${900 + (count % 100)}`, count);
      await new Promise<void>((resolve) => sim.scheduler.after(20, resolve));
    }
  })();
  const { epoch } = sim.map();
  await untilCount(sim, 100);
  writing = false;
  await sim.run(traffic);
  expect(sim.map().epoch).toBe(epoch + 3);
  expect(await db.get("key-1")).toBeUndefined();
});

test("a delete outlives a replica that slept through it, and status says who holds up the purge", async () => {
  const sim = await simulate({ seed: 22, peers: ABC, settings: { hintLimitBytes: 0 } });
  await sim.via("a").put("cart", "figs", { w: 3 });
  sim.crash("c");
  await sim.via("a").delete("cart");
  await sim.advance(6 * MINUTE);
  for (const name of ["a", "b"]) sim.machine(name).process.skewMs = 30 * 24 * 60 * MINUTE;
  await sim.advance(MINUTE);
  expect((await sim.via("a").status()).problems.join()).toContain("c:7100 holds up the purge");
  await sim.run(sim.restart("c").started);
  await untilCount(sim, 0);
  expect(await sim.via("c").get("cart", { r: 3 })).toBeUndefined();
});

test("nothing is purged while a live replica lacks the tombstone", async () => {
  const sim = await simulate({ seed: 23, peers: ABC, settings: { hintLimitBytes: 0 } });
  await sim.via("a").put("cart", "figs", { w: 3 });
  const [first, , last] = sim.owners("cart");
  sim.crash(last);
  await sim.via(first).delete("cart");
  await sim.run(sim.restart(last).started);
  let isObstructed = true;
  for (const name of ABC) obstruct(sim, name, (call) => isObstructed && call === "compare");
  await sim.advance(1.5 * MINUTE);
  expect(rangeOfKey(sim, "cart").mark).toBeGreaterThan(0);
  expect(recordOn(sim, first, "cart")).toBeDefined();
  isObstructed = false;
  await untilCount(sim, 0);
});

test("nothing is purged while a stand-in holds an older write", async () => {
  const sim = await simulate({ seed: 24, peers: [...ABC, "d"] });
  const owners = sim.owners("cart");
  const standIn = sim.running().find((name) => !owners.includes(name)) as string;
  let isObstructed = true;
  obstruct(sim, standIn, (call) => isObstructed && call.startsWith("deliver"));
  await sim.via(standIn).get("cart");
  for (const name of owners) sim.crash(name);
  await sim.via(standIn).put("cart", "figs", { sloppy: true });
  await sim.run(Promise.all(owners.map((name) => sim.restart(name).started)));
  await sim.settle();
  await sim.via(owners[0]).delete("cart");
  await sim.advance(1.5 * MINUTE);
  expect(hintsOn(sim, standIn).count).toBe(1);
  isObstructed = false;
  await untilInStep(sim);
  expect(await sim.via("a").get("cart")).toBeUndefined();
  await untilCount(sim, 0);
});

test("nothing is purged until every former replica has dropped the range", async () => {
  const sim = await simulate({ seed: 25, peers: ABC });
  const db = await sim.client("app");
  await db.putMany(numbered(100));
  let isObstructed = true;
  for (const name of ABC) {
    const isFormer = (start: string) =>
      rangesOf(sim.map()).some((range) => contains(range, start) && !holdersOf(range).includes(sim.id(name)));
    obstruct(sim, name, (_call, _peer, { span }) => isObstructed && span !== undefined && isFormer(span.start));
  }
  sim.add("d");
  const ranges = () => rangesOf(sim.map());
  await sim.poll(() => ranges().some(({ former }) => former.length > 0) && ranges().every(({ next }) => !next));
  await deleteAll(sim, keysOf(100));
  await sim.advance(1.5 * MINUTE);
  isObstructed = false;
  await sim.settle();
  await untilInStep(sim);
  expect((await db.getMany(keysOf(100))).filter(Boolean)).toEqual([]);
  await untilCount(sim, 0);
});

test("nothing is purged while a range moves, as a newcomer may lack the tombstone", async () => {
  const sim = await simulate({ seed: 35, peers: ABC, settings: { hintLimitBytes: 0 } });
  const db = await sim.client("app");
  const operator = await operatorOf(sim);
  await db.putMany(numbered(100));
  const stalled = withoutRepair(sim);
  await sim.run(sim.add("d").started);
  await sim.poll(() => moving(sim).length > 0);
  await operator.pause();
  stalled.lift();
  await db.putMany(numbered(100), { w: 3 });
  sim.crash("d");
  await deleteAll(sim, keysOf(100));
  await sim.run(sim.restart("d").started);
  await sim.advance(MINUTE);
  expect(countOn(sim, "d")).toBeGreaterThan(0);
  await operator.resume();
  await sim.settle();
  expect((await db.getMany(keysOf(100), { r: 3 })).filter(Boolean)).toEqual([]);
});

test("a write that a replica takes just before it gets the tombstone is everywhere by the purge", async () => {
  const sim = await simulate({ seed: 36, peers: ABC, settings: { hintLimitBytes: 0 } });
  await sim.via("a").put("cart", "figs", { w: 3 });
  const [first, , last] = sim.owners("cart");
  sim.crash(last);
  await sim.via(first).delete("cart");
  await sim.run(sim.restart(last).started);
  let late: Buffer | undefined;
  for (const name of ABC) {
    obstruct(sim, name, (call, peer) => {
      const { mark } = rangeOfKey(sim, "cart");
      if (call === "deliver" && peer === last && !late) {
        late = encodeOverwrite(
          { time: mark + 1, origin: 1 },
          { kind: "text", expiresAt: 0, bytes: Buffer.from("pears") },
        );
        sim.parts(last).store.apply(sim.position("cart"), late);
      }
      return call === "compare" && (name !== first || mark === 0);
    });
  }
  await sim.until(() => rangeOfKey(sim, "cart").purged !== undefined);
  expect(ABC.map((name) => recordOn(sim, name, "cart"))).toEqual([late, late, late]);
});

test("a repair or write-back that was read before a purge is refused after it", async () => {
  const sim = await simulate({ seed: 26, peers: ABC });
  await sim.via("a").put("cart", "figs", { w: 3 });
  const late = { position: sim.position("cart"), record: recordOn(sim, "a", "cart") as Buffer };
  await sim.via("a").delete("cart");
  // The generation under which the evidence is gathered, when a replica may still hold the value.
  await sim.until(() => rangeOfKey(sim, "cart").mark > 0);
  const range = rangeOfKey(sim, "cart");
  const { generation } = range;
  await untilCount(sim, 0);
  const { bulk, links } = sim.parts("a");
  const repair = bulk.ask(sim.id("b"), deliverCall, { span: range, generation, items: [late] });
  await expect(sim.run(repair)).rejects.toMatchObject({ code: "stale-map" });
  const writeBack = links.ask(sim.id("b"), replicaWriteCall, { ...late, generation });
  await expect(sim.run(writeBack)).rejects.toMatchObject({ code: "stale-map" });
  expect(countOn(sim, "b")).toBe(0);
});

/** Replica c takes part in a purge, and cannot drop anything until it restarts. */
async function halfPurged(seed: number) {
  const sim = await simulate({ seed, peers: ABC });
  const db = await sim.client("app");
  const slow = await sim.client("slow", ABC, {}, -60 * MINUTE);
  await db.putMany(numbered(300));
  await deleteAll(sim, keysOf(300));
  sim.parts("c").store.drop = () => {
    throw new RingletError("unavailable", "Obstructed by the test");
  };
  await untilCount(sim, 0, "default", MINUTE, ["a", "b"]);
  return { sim, db, slow };
}

test("a replica that has not collected gives no tombstones back, and collects after a restart", async () => {
  const { sim } = await halfPurged(27);
  for (let waited = 0; waited < 15_000; waited += 50) {
    await sim.advance(50);
    expect(ABC.map((name) => countOn(sim, name))).toEqual([0, 0, 300]);
  }
  await sim.run(sim.restart("c").started);
  await untilCount(sim, 0, "default", 1000);
  await sim.advance(2000);
  const wire = meterWire(sim);
  await sim.advance(30_000);
  expect(wire.bytes).toBeLessThan(6000);
});

test("a write from a slow clock is raised above the mark, or the replica that has not collected would erase it", async () => {
  const { sim, db, slow } = await halfPurged(28);
  const { process } = sim.machine("c");
  process.freeze();
  await slow.put("key-1", "again");
  process.thaw();
  expect((await db.get("key-1", { r: 3 }))?.value).toBe("again");
});

test("a tombstone that a read gives back to replicas that dropped it goes again", async () => {
  const { sim, db } = await halfPurged(29);
  expect(await db.get("key-1", { r: 3 })).toBeUndefined();
  await sim.advance(10);
  expect(countOn(sim, "a")).toBe(1);
  await sim.run(sim.restart("c").started);
  await untilCount(sim, 0);
});

test("a tombstone with a live sibling stays, and a version from before a purge still works", async () => {
  const sim = await simulate({ seed: 30, peers: ABC });
  const db = await sim.client("app");
  const first = await db.put("both", "figs", { after: null });
  await db.put("both", "pears", { after: null });
  await db.delete("both", { after: first.version });
  const second = await db.put("gone", "figs", { after: null });
  const deleted = await db.delete("gone", { after: second.version });
  await untilCount(sim, 1);
  expect((await db.get("both"))?.value).toBe("pears");
  await db.put("gone", "plums", { after: deleted.version });
  await db.put("gone", "dates", { after: second.version });
  expect((await db.get("gone", { merge }))?.value).toBe("dates,plums");
});

test("expired items read as absent at once and are then purged, and the others stay", async () => {
  const sim = await simulate({ seed: 31, peers: ABC });
  const db = await sim.client("app");
  await db.put("later", 1, { ttl: "90s" });
  await db.putMany(numbered(200), { ttl: "5s" });
  await db.put("for ever", 1);
  await sim.advance(5001);
  expect(await db.get("key-1")).toBeUndefined();
  await untilCount(sim, 2);
  expect(await db.get("later")).toBeDefined();
  await untilCount(sim, 1, "default", 2 * MINUTE);
});

test.each([
  ["one of three replicas", ABC, { replicas: 3 }],
  ["an item's only replica", ABC, { replicas: 1 }],
  ["a strong item's only replica", ABC, { replicas: 1, strong: true }],
  ["the only peer", ["a"], { replicas: 1 }],
])("a clock ten years fast on %s erases nothing that has not expired", async (_, peers, options) => {
  const sim = await simulate({ seed: 32, peers });
  const db = await sim.client("app");
  const sessions = await db.createTable("sessions", options);
  await sessions.putMany(numbered(100), { ttl: "1d" });
  const deleted = keysOf(100).map((key) => `deleted-${key}`);
  await deleteAll(sim, deleted, "sessions");
  await sim.advance(2000);
  // The lowest id drives the purge.
  const fast = sim.nameOf(peers.map((name) => sim.id(name)).sort()[0]);
  sim.machine(fast).process.skewMs = TEN_YEARS;
  await sim.advance(MINUTE);
  await sim.run(sim.restart(fast).started);
  await sim.advance(MINUTE);
  sim.machine(fast).process.skewMs = 0;
  expect((await sessions.getMany(keysOf(100))).filter(Boolean)).toHaveLength(100);
  expect(peers.reduce((sum, name) => sum + countOn(sim, name, "sessions"), 0)).toBe(100 * options.replicas);
});

test("a strong table's deleted and expired items go, but not an idempotency key that is still promised", async () => {
  const sim = await simulate({ seed: 33, peers: ABC });
  const db = await sim.client("app");
  const locks = await db.createTable("locks", { strong: true });
  await locks.putMany(numbered(50), { ttl: "1s" });
  await locks.put("deleted", 1);
  await locks.delete("deleted");
  await locks.put("job", 1);
  await locks.delete("job", { idempotencyKey: "once" });
  await untilCount(sim, 1, "locks", 2 * MINUTE);
  await locks.put("job", 2);
  await locks.delete("job", { idempotencyKey: "once" });
  expect((await locks.get("job"))?.value).toBe(2);
  expect(await locks.get("key-1")).toBeUndefined();
});

test("a split keeps a range's levels, and a merge takes the higher mark and the lower purge", async () => {
  const sim = await simulate({ seed: 34, peers: ["a"] });
  const levels = { mark: 9, purged: { time: 8, expiredBy: 100 } };
  const cut = sim.position("cart");
  const whole = editRanges([tableNamed(sim.map(), "default")], (range) => ({ ...range, ...levels }));
  const halves = withSplits(whole, [cut], 50);
  expect(halves[0].ring.filter(({ generation }) => generation === 50)).toMatchObject([levels, levels]);
  const mergedWith = (other: object) => {
    const edited = editRanges(halves, (range) => (range.start === cut ? { ...range, ...other } : range));
    return withMerges(edited, [cut], 51)[0].ring.find(({ generation }) => generation === 51);
  };
  const later = { mark: 20, purged: { time: 20, expiredBy: 70 } };
  expect(mergedWith(later)).toMatchObject({ mark: 20, purged: { time: 8, expiredBy: 70 } });
  expect(mergedWith({ mark: 0, purged: undefined })).toMatchObject({ mark: 9, purged: { time: 0, expiredBy: 0 } });
});
