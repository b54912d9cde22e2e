// Every read of the disk takes 1 ms, and the store is far larger than its cache. Rates are in simulated time.
import { expect, test } from "vitest";
import { randomBelow } from "../../src/base/random.js";
import { closedLoop, forEachIndex } from "../../src/tools/bench/closed-loop.js";
import { ABC, countOn, isInStep } from "../repair/stories.js";
import { simulate } from "../sim/cluster.js";
import { SimProcess } from "../sim/scheduler.js";

const ITEMS = 6000;
const KIB = 1024;
const storeLimits = { flushBytes: 128 * KIB, cacheBytes: 128 * KIB };
const keyOf = (at) => `key-${String(at).padStart(5, "0")}`;
const itemOf = (at) => ({ at, group: at % 7, text: "x".repeat(100) });

async function slowCluster(options, connectOptions = {}) {
  const sim = await simulate({ seed: 1, peers: ABC, storeLimits });
  const clock = new SimProcess(sim.scheduler, "app");
  const db = await sim.run(sim.connect("app", ABC, connectOptions, clock));
  await sim.run(db.createTable("items", options));
  const table = db.table("items");
  await sim.run(forEachIndex(ITEMS, { callers: 256 }, (at) => table.put(keyOf(at), itemOf(at))));
  await sim.advance(200);
  const setReadMs = (readMs) => {
    for (const name of ABC) sim.machine(name).disk.readMs = readMs;
  };
  setReadMs(1);

  // A timer is late by as long as the events ahead of it hold the thread, which adds up a whole turn's.
  const seen = { longestTurnMs: 0, suspicions: 0 };
  for (const name of ABC) {
    const { process } = sim.machine(name);
    const { membership } = sim.parts(name);
    membership.onChange((peer) => {
      if (membership.liveness(peer) !== "alive") seen.suspicions++;
    });
    const tick = () => {
      const dueAt = sim.scheduler.time + 1;
      process.after(1, () => {
        seen.longestTurnMs = Math.max(seen.longestTurnMs, sim.scheduler.time - dueAt);
        tick();
      });
    };
    tick();
  }
  const any = () => randomBelow(sim.random, ITEMS);
  return {
    ...{ sim, db, table, any, setReadMs },
    get: async (at = any()) => expect((await table.get(keyOf(at))).value.at).toBe(at),
    put: (at = any()) => table.put(keyOf(at), { ...itemOf(at), group: any() % 7 }),
    async rateOf(request, callers, durationMs = 400) {
      const load = closedLoop(() => request(), { callers, durationMs }, clock);
      const { perSecond, failures } = await sim.run(load);
      expect(failures).toEqual([]);
      return perSecond;
    },
    expectResponsive() {
      expect(seen.suspicions).toBe(0);
      expect(seen.longestTurnMs).toBeGreaterThan(0);
      expect(seen.longestTurnMs).toBeLessThanOrEqual(50);
    },
  };
}

test.each([
  ["quorum", {}, {}],
  ["quorum, through a coordinator", {}, { direct: false }],
  ["strong", { strong: true }, {}],
])("256 callers get three times the rate of one: %s", async (_, options, connectOptions) => {
  const { get, put, rateOf, expectResponsive } = await slowCluster(options, connectOptions);
  for (const request of [get, put]) {
    // The crowd comes first, while the peers still take their disks to be fast.
    const many = await rateOf(request, 256);
    const one = await rateOf(request, 1);
    expect(many).toBeGreaterThanOrEqual(3 * one);
  }
  expectResponsive();
});

test.each([false, true])("scans and a repair hold up no turn (strong: %s)", async (strong) => {
  const { sim, db, table, any, get, put, rateOf, setReadMs, expectResponsive } = await slowCluster({
    strong,
    ordered: true,
  });
  setReadMs(0);
  const { store } = sim.parts("c");
  for (let at = 0; at < ITEMS; at += 5) store.drop(sim.position(keyOf(at), "items"));
  await sim.run(store.sync());
  setReadMs(1);
  const scan = async () => {
    const first = Math.min(any(), ITEMS - 50);
    const found = [];
    for await (const { value } of table.scan({ from: keyOf(first), limit: 50 })) found.push(value.at);
    expect(found).toEqual(Array.from({ length: 50 }, (_, at) => first + at));
  };
  const repair = sim.run(db.repair({ table: "items" }));
  await Promise.all([rateOf(scan, 32), rateOf(get, 64), rateOf(put, 64), repair]);
  expectResponsive();
  expect(countOn(sim, "c", "items")).toBe(ITEMS);
});

test.each([undefined, "ordered"])("nor do an index's backfill, writes and searches (global: %s)", async (global) => {
  const { sim, table, put, rateOf, expectResponsive } = await slowCluster({});
  await sim.run(table.createIndex("group", { type: "number", global }), 200_000);
  await sim.run(table.createIndex("at", { type: "number" }), 200_000);
  const find = async () => {
    const found = [];
    for await (const item of table.find({ group: 3, at: { gte: 3000 } }, { limit: 20 })) found.push(item);
    expect(found).toHaveLength(20);
  };
  await Promise.all([rateOf(put, 128), rateOf(find, 4)]);
  expectResponsive();
});

test("nor do hints, status and the collection of tombstones", async () => {
  const { sim, table, expectResponsive } = await slowCluster({});
  const mend = [sim.network.refuseDials("a", "c"), sim.network.refuseDials("c", "a")];
  await sim.run(forEachIndex(2000, { callers: 256 }, (at) => table.delete(keyOf(at))));
  expect(isInStep(sim)).toBe(false);
  for (const lift of mend) lift();
  for (let at = 0; at < 10; at++) {
    await sim.advance(5000);
    await sim.via("a").status();
  }
  // A range with few tombstones left waits minutes for its next purge.
  await sim.poll(() => ABC.every((name) => countOn(sim, name, "items") < ITEMS - 1900), 200_000);
  expectResponsive();
});

test("a peer reads on the thread again once its disk is fast", async () => {
  const { sim, get, rateOf, setReadMs } = await slowCluster({});
  await rateOf(get, 16, 100);
  const areSlow = () => ABC.map((name) => sim.parts(name).store.isSlow);
  expect(areSlow()).toEqual([true, true, true]);
  setReadMs(0);
  await rateOf(get, 4, 100);
  expect(areSlow()).toEqual([false, false, false]);
});
