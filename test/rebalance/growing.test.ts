import { expect, test } from "vitest";
import { REBALANCE_MS } from "../../src/base/timings.js";
import { offerMapCall } from "../../src/protocol/gossip.js";
import { finishedCall } from "../../src/protocol/moves.js";
import { rangesOf, tableNamed } from "../../src/ring/cluster-map.js";
import { shares } from "../../src/ring/planner.js";
import { Sim, simulate } from "../sim/cluster.js";
import { intercept } from "../sim/frames.js";
import {
  at,
  expectOnlyOwnersHold,
  FIVE,
  FOUR,
  filled,
  itemsOn,
  keysOf,
  missing,
  moving,
  THREE,
  traffic,
} from "./stories.js";

test("five empty peers settle in a fraction of a second, and then leave the map alone", async () => {
  const sim = await simulate({ seed: 1, peers: FIVE });
  expect(sim.scheduler.time).toBeLessThan(500);
  for (const share of shares(sim.map()).values()) expect(share * 5).toBeLessThan(1.02);
  await sim.advance(2 * REBALANCE_MS.resize);
  const { epoch } = sim.map();
  const reports = intercept(sim, { call: finishedCall }, "deliver");
  await sim.advance(3 * REBALANCE_MS.resize);
  expect([sim.map().epoch, reports.hits.length]).toEqual([epoch, 0]);
});

test("three peers become six and the founders go, under traffic", async () => {
  const { sim, keys, operator } = await filled(1, THREE, 600, 100);
  const callers = await traffic(sim, { restMs: 10 });
  await operator.limit("100KiB/s");
  for (const name of ["d", "e", "f"]) sim.add(name);
  await sim.until(() => sim.machine("e").peer?.member?.rebalancer.report().copiedItems > 0);
  sim.crash("e");
  await sim.advance(700);
  sim.restart("e");
  await sim.settle();

  await expectOnlyOwnersHold(sim, keys);
  await operator.leave(at("a"));
  await operator.leave(at("b"));
  await sim.poll(() => sim.running().length === 4);
  expect(await sim.machine("a").peer.stopped).toBeUndefined();
  await sim.settle();
  sim.crash("c");
  await sim.advance(2000);
  await operator.remove(at("c"));
  await sim.settle();

  await callers.expectFlawless();
  expect(
    sim
      .map()
      .members.map(({ id }) => sim.nameOf(id))
      .sort(),
  ).toEqual(["d", "e", "f"]);
  expect(await missing(sim.via("d"), keys)).toEqual([]);
  await expectOnlyOwnersHold(sim, keys);
});

test("a strong table keeps every write through a join and a leave", async () => {
  const { sim, db, operator } = await filled(3, THREE, 0);
  await db.createTable("strong", { strong: true });
  const callers = await traffic(sim, { table: "strong" });
  sim.add("d");
  await sim.settle();
  await operator.leave(at("a"));
  await sim.settle();
  await callers.expectFlawless();
});

test("no read says not found while slow newcomers copy, even at r=1", async () => {
  const { sim, keys, operator } = await filled(4, THREE, 240, 500);
  await operator.limit("10KiB/s");
  await sim.run(Promise.all(["d", "e", "f"].map((name) => sim.add(name).started)));
  let rounds = 0;
  for (await sim.until(() => moving(sim).length > 0); moving(sim).length > 0; rounds++) {
    // A read mends what it finds missing, so each takes keys of its own.
    for (const name of ["d", "e", "f"]) {
      for (const r of [1, 2]) expect(await missing(sim.via(name), keys.splice(0, 2), { r })).toEqual([]);
    }
    await sim.advance(500);
  }
  expect(rounds).toBeGreaterThan(4);
});

test("no read goes backwards through a peer whose map is held back, as two peers come and two go", async () => {
  const { sim, operator } = await filled(5, FIVE, 0);
  const { maps } = sim.parts("e");
  const adopt = maps.adopt.bind(maps);
  const { process } = sim.machine("e");
  maps.adopt = (map) => new Promise((resolve) => process.after(150, () => resolve(adopt(map))));
  const callers = await traffic(sim, { readers: ["e"], restMs: 5 });
  for (const name of ["f", "g"]) sim.add(name);
  await sim.settle();
  for (const name of ["a", "b"]) await operator.leave(at(name));
  await sim.settle();
  await callers.expectFlawless();
});

test("a client and a peer with an old map are corrected, and an increment through them counts once", async () => {
  const { sim, db, operator } = await filled(6, FOUR, 0);
  await db.createTable("counts", { strong: true });
  await operator.mode("manual");
  await sim.run(sim.add("e").started);
  const counts = (await sim.client("stale")).table("counts");
  await sim.via("d").table("counts").increment("warm");
  const { epoch } = sim.parts("d").maps.current;
  sim.network.partition(["d", "stale"], ["a", "b", "c", "e"]);
  await sim.advance(4000);
  await operator.apply((await operator.plan()).epoch);
  await sim.poll(() => moving(sim).length === 0);
  expect(sim.parts("d").maps.current.epoch).toBe(epoch);
  intercept(sim, { to: "d", call: offerMapCall }, "drop");
  sim.network.heal();
  for (const key of keysOf(20)) {
    expect(await counts.increment(key)).toBe(1);
    expect(await sim.via("d").table("counts").increment(key)).toBe(2);
  }
});

test("replicas go from three to five and back with no stale read", async () => {
  const { sim, db, keys } = await filled(7, FIVE);
  const callers = await traffic(sim);
  for (const replicas of [5, 3]) {
    await db.alterTable("default", { replicas });
    await sim.settle();
    expect(rangesOf(sim.map()).every((range) => range.replicas.length === replicas)).toBe(true);
    await expectOnlyOwnersHold(sim, keys);
  }
  await callers.expectFlawless();
});

test("losing a whole zone fails no request and moves nothing", async () => {
  const sim = new Sim({ seed: 8, peers: [] });
  for (const name of ["x1", "y1", "z1", "x2", "y2", "z2"]) await sim.run(sim.add(name, { zone: name[0] }).started);
  await sim.settle();
  const callers = await traffic(sim, { restMs: 200 });
  const lists = () => keysOf(100).map((key) => sim.owners(key).join());
  const before = lists();
  sim.crash("x1");
  sim.crash("x2");
  await sim.advance(40_000);
  await callers.expectFlawless();
  expect(lists()).toEqual(before);
});

test("a heavier peer takes a larger share of the items", async () => {
  const { sim } = await filled(9, FIVE, 1400);
  await sim.run(sim.add("big", { weight: 2 }).started);
  await sim.settle();
  expect(itemsOn(sim, "big") / itemsOn(sim, "a")).toBeCloseTo(2, 0);
});

test("a dynamic table splits as it grows, and merges once it has shrunk", async () => {
  const { sim, db } = await filled(10, THREE, 0);
  const table = await db.createTable("sized", { splitSize: "1MiB" });
  await sim.advance(2 * REBALANCE_MS.resize);
  const ring = () => tableNamed(sim.map(), "sized").ring;
  const fewest = ring().length;
  const keys = keysOf(fewest * 24);
  await table.putMany(keys.map((key) => [key, key.padEnd(64 * 1024)]));
  await sim.poll(() => ring().every((range) => sim.parts("a").store.totals(range).bytes <= 2 ** 20));
  expect(ring().length).toBeGreaterThan(fewest);
  await table.putMany(keys.map((key) => [key, key]));
  await sim.poll(() => ring().length <= fewest + 2);
  expect(await missing(table, keys)).toEqual([]);
});

test("a dropped table's items are freed, also on a peer that slept through the drop", async () => {
  const { sim, db, keys } = await filled(11, THREE, 50);
  const doomed = await db.createTable("doomed");
  const kept = await db.createTable("kept");
  for (const table of [doomed, kept])
    await table.putMany(
      keys.map((key) => [key, key]),
      { w: 3 },
    );
  const [doomedId, keptId] = ["doomed", "kept"].map((name) => tableNamed(sim.map(), name).id);
  sim.crash("c");
  await db.dropTable("doomed");
  await sim.run(sim.restart("c").started);
  await sim.poll(() => THREE.every((name) => itemsOn(sim, name, doomedId) === 0));
  for (const name of THREE) expect([itemsOn(sim, name), itemsOn(sim, name, keptId)]).toEqual([50, 50]);
});

test("keys deleted and purged after a peer came do not return when it goes", async () => {
  const { sim, db, keys, operator } = await filled(12, THREE, 60);
  await sim.run(sim.add("d").started);
  await sim.settle();
  for (const key of keys) await db.delete(key);
  await sim.poll(() => FOUR.every((name) => itemsOn(sim, name) === 0), 20 * 60_000);
  await operator.leave(at("d"));
  await sim.settle();
  expect(await missing(db, keys, { r: 3 })).toEqual(keys);
});
