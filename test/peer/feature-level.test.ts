import { expect, test, vi } from "vitest";
import { addConflicts } from "../../src/client/conflicts.js";
import { Staging } from "../../src/client/staging.js";
import { LATEST_LEVEL } from "../../src/ring/features.js";
import { pack } from "../../src/transport/call.js";
import { FIVE, keysOf, missing, operatorOf, THREE } from "../rebalance/stories.js";
import { Sim, simulate } from "../sim/cluster.js";

/** A cluster that an older release founded, in which only `upgraded` run the latest. */
async function upgrading(peers, upgraded) {
  const sim = new Sim({ seed: 1, peers: [] });
  for (const name of peers) {
    sim.levels.set(name, 1);
    await sim.run(sim.add(name).started);
  }
  await sim.settle();
  for (const name of upgraded) await upgrade(sim, name);
  await sim.settle();
  return sim;
}

function upgrade(sim, name) {
  sim.levels.delete(name);
  return sim.run(sim.restart(name).started);
}

test("features are refused, naming the peers to upgrade, until the last one is upgraded", async () => {
  const sim = await upgrading(THREE, ["a"]);
  const db = await sim.run(sim.connect("app", ["a"], { direct: false }));
  const restore = () => sim.run(new Staging(db.origin).checkAllowed());
  const conflicts = () => sim.run(addConflicts(db.table("default"), "key", [], {}));
  await expect(restore()).rejects.toThrow(/A restore needs feature level 2.*start b:7100, c:7100$/);
  await upgrade(sim, "b");
  await sim.settle();
  await expect(conflicts()).rejects.toThrow(/conflicts needs feature level 2.*start c:7100$/);
  expect(await sim.run(db.status())).toMatchObject({ level: 1, members: [{ level: 2 }, { level: 2 }, { level: 1 }] });
  await upgrade(sim, "c");
  await sim.poll(() => sim.map().level === 2);
  await sim.settle();
  await restore();
  await conflicts();
});

test("long keys are refused until the last peer is upgraded, by a client and by a peer", async () => {
  const sim = await upgrading(THREE, ["a", "b"]);
  const db = await sim.run(sim.connect("app", ["a"], { direct: false }));
  const sorted = await sim.run(db.createTable("sorted", { ordered: true, sort: "string" }));
  const strong = await sim.run(db.createTable("strong", { strong: true }));
  const [key, sort] = ["k".repeat(1024), "s".repeat(512)];
  await sim.run(sorted.put([key, sort], 1));
  const ofItems = [
    () => db.put(`${key}k`, 1),
    () => sorted.put([`${key}k`, ""], 1),
    () => sorted.put(["k", `${sort}s`], 1),
    () => strong.increment(`${key}k`),
  ];
  const ofRanges = [
    () => db.split(`${key}k`, "sorted"),
    () => db.createTable("cut", { ordered: true, splitAt: [`${key}k`] }),
  ];
  for (const call of [...ofItems, () => db.get(`${key}k`)]) {
    await expect(sim.run(call())).rejects.toThrow(/over 1,024 bytes .* needs feature level 2.*start c:7100$/);
  }
  // As a program that speaks the protocol itself would, this client now sends them regardless.
  const map = db.origin.map;
  const spy = vi.spyOn(db.origin, "map", "get").mockReturnValue({ ...map, level: 2 });
  for (const call of [...ofItems, ...ofRanges]) await expect(sim.run(call())).rejects.toThrow(/needs feature level 2/);
  spy.mockRestore();
  await upgrade(sim, "c");
  await sim.poll(() => sim.map().level === 2);
  await sim.settle();
  for (const call of [...ofItems, ...ofRanges]) await sim.run(call());
});

test("a member that is down holds the level back until it is removed", async () => {
  const sim = await upgrading([...THREE, "d"], []);
  sim.crash("d");
  for (const name of THREE) await upgrade(sim, name);
  await sim.advance(15_000);
  expect(sim.map().level).toBe(1);
  await (await operatorOf(sim)).remove(sim.id("d"));
  await sim.poll(() => sim.map().level === 2);
});

test("a new cluster is at the latest level, and refuses an older peer that joins", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  expect(sim.map().level).toBe(LATEST_LEVEL);
  sim.levels.set("d", 1);
  await expect(sim.run(sim.add("d").started)).rejects.toThrow(/d:7100 runs an older Ringlet.*upgrade that peer/);
  expect(sim.map().members).toHaveLength(3);
});

test("a member restarted on an older release stays out until it is upgraded", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  sim.levels.set("c", 1);
  await expect(sim.run(sim.restart("c").started)).rejects.toThrow(/c:7100 runs an older Ringlet/);
  // Release 0.1.0 does not see the level in its saved map, and so starts.
  const { settings, disk } = sim.machine("c");
  const unlevelled = Buffer.from(pack({ ...sim.map(), level: undefined }));
  await sim.run(sim.add("c", settings, disk, (store) => store.writeState("map", unlevelled)).started);
  await sim.poll(() => sim.parts("a").membership.liveness(sim.id("c")) === "dead");
  await expect(sim.via("c").put("key", 1)).rejects.toMatchObject({ code: "unavailable" });
  expect((await sim.via("a").status()).problems.join()).toMatch(/c:7100 runs an older Ringlet/);
  await upgrade(sim, "c");
  await sim.settle();
  await sim.via("c").put("key", 1);
});

test("without a majority, recover pools copies once the survivors alone are upgraded", async () => {
  const sim = await upgrading(FIVE, ["a"]);
  const db = await sim.client("app");
  await db.createTable("wide", { replicas: 5 });
  const keys = keysOf(20);
  await db.table("wide").putMany(
    keys.map((key) => [key, key]),
    { w: 5 },
  );
  for (const name of ["c", "d", "e"]) sim.crash(name);
  const recover = async () => {
    await sim.advance(15_000);
    const operator = await operatorOf(sim);
    await operator.recover(await operator.previewRecovery());
  };
  await expect(recover()).rejects.toThrow(/Pooling .* start b:7100$/);
  expect(sim.map().removed).toEqual([]);
  await upgrade(sim, "b");
  await recover();
  expect(sim.map().level).toBe(2);
  expect(await missing((await sim.client("reader")).table("wide"), keys)).toEqual([]);
});
