import { expect, test } from "vitest";
import { simulate } from "../sim/cluster.js";

const PEERS = ["a", "b", "c"];
const KEYS = Array.from({ length: 30 }, (_, at) => `key-${at}`);

/** c's disk fills up, and then a table is created. */
async function withFullDisk(seed) {
  const sim = await simulate({ seed, peers: PEERS });
  await sim.via("a").createTable("counts", { strong: true });
  await sim.settle();
  sim.machine("c").disk.full = true;
  await sim.via("a").createTable("late");
  await sim.via("a").table("late").put("k", "stored");
  expect(sim.parts("c").maps.current.epoch).toBeLessThan(sim.map().epoch);
  return sim;
}

test.each([1, 2, 3])("a peer that cannot store a new map still serves the new table (seed %i)", async (seed) => {
  const sim = await withFullDisk(seed);
  expect((await sim.via("c").table("late").get("k")).value).toBe("stored");
  await sim.via("c").table("late").put("k", "again");
  expect((await sim.via("b").table("late").get("k")).value).toBe("again");
  expect((await sim.via("c").listTables()).map(({ name }) => name)).toContain("late");
  expect((await sim.via("c").describeTable("late")).name).toBe("late");
  await expect(sim.via("c").repair({ table: "late" })).rejects.toMatchObject({ code: "unavailable" });
});

test.each([1, 2, 3])("it keeps no request for another table waiting (seed %i)", async (seed) => {
  const sim = await withFullDisk(seed);
  for (const db of [await sim.client("app", ["a"]), sim.via("c")]) {
    for (const key of KEYS) {
      const startedAt = sim.scheduler.time;
      await db.put(key, 1);
      await db.get(key);
      await db.table("counts").increment(key);
      expect(sim.scheduler.time - startedAt).toBeLessThan(150);
    }
  }
});

test("status names it, and it catches up once there is room", async () => {
  const sim = await withFullDisk(4);
  expect((await sim.via("a").status()).problems.join()).toMatch(/c:7100 cannot write to its disk/);
  sim.machine("c").disk.full = false;
  await sim.settle();
  expect(sim.parts("c").maps.failure).toBeUndefined();
});

test("a peer that is cut off does not deny a table that it has not heard of", async () => {
  const sim = await simulate({ seed: 5, peers: PEERS });
  const db = sim.via("c");
  await expect(db.table("late").get("k")).rejects.toMatchObject({ code: "no-such-table" });
  sim.network.partition(["a", "b"], ["c"]);
  await sim.via("a").createTable("late");
  for (const ask of [
    () => db.table("late").get("k"),
    () => db.table("late").put("k", 1),
    () => db.table("late").listIndexes(),
    () => db.table("late").dropIndex("field"),
    () => db.describeTable("late"),
    () => db.dropTable("late"),
    () => db.ring("late"),
    () => db.where("k", "late"),
    () => db.split("k", "late"),
    () => db.repair({ table: "late" }),
  ]) {
    await expect(ask(), String(ask)).rejects.toMatchObject({ code: "unavailable" });
  }
  // A client that can also reach the majority gets the table from there.
  const both = await sim.client("app", ["c"]);
  expect(await both.table("late").get("k")).toBeUndefined();
});
