import { expect, test } from "vitest";
import { tableSpan } from "../../src/ring/position.js";
import { simulate } from "../sim/cluster.js";
import { consumer, headOf, logged, workOn } from "./logs.js";

test("every put, delete and expiry comes once, with both values, and nothing else does", async () => {
  const { sim, table } = await logged();
  const seen = await consumer(sim);
  const { version } = await table.put("a", 1);
  await table.increment("a", 1, { idempotencyKey: "once" });
  await table.increment("a", 1, { idempotencyKey: "once" });
  await expect(table.put("a", 9, { ifAbsent: true })).rejects.toThrow();
  await table.delete("a");
  await table.delete("a");
  await table.put("a", 3, { ttl: "2s" });
  await seen.reaches(5);
  sim.crash(sim.owners("a", "t")[0]);
  await table.get("a");
  await sim.advance(5000);
  expect(seen.lines()).toEqual(["put a - 1", "put a 1 2", "delete a 2 -", "put a - 3", "expire a 3 -"]);
  expect(seen.changes[0]).toMatchObject({ version, time: expect.any(Date), expiresAt: undefined });
  expect(seen.changes[3].expiresAt).toBeInstanceOf(Date);
  for (const peer of sim.running()) expect(workOn(sim, peer, "a")).toBeUndefined();
});

test("each cursor resumes just after its change, on any peer, across shards and pages", async () => {
  const { sim, table } = await logged({ changeShards: 3 });
  const value = (n) => `${n}`.padEnd(n % 50 === 0 ? 30_000 : 200, ".");
  await table.putMany(Array.from({ length: 300 }, (_, n) => [`k${n % 100}`, value(n)]));
  const all = await consumer(sim);
  await all.reaches(300);
  expect(all.changes.filter(({ key }) => key === "k0").map(({ value }) => value)).toEqual([0, 100, 200].map(value));
  for (const [at, peer] of [
    [0, "a"],
    [150, "b"],
    [299, "c"],
  ] as const) {
    const rest = await consumer(sim, { cursor: all.changes[at].cursor, from: "start" }, [peer]);
    await rest.reaches(299 - at);
    await sim.advance(200);
    expect(rest.lines().sort()).toEqual(
      all
        .lines()
        .slice(at + 1)
        .sort(),
    );
  }
});

test("values of the largest size, written at once to one key, all arrive", async () => {
  const { sim } = await logged();
  const values = [..."abcdef"].map((letter) => letter.repeat(1024 * 1024));
  const writer = await sim.run(sim.connect("w", sim.running()));
  await sim.run(Promise.all(values.map((value) => writer.table("t").put("big", value))));
  const seen = await consumer(sim);
  await sim.until(() => seen.changes.filter(({ key }) => key === "big").length === values.length);
  const big = seen.changes.filter(({ key }) => key === "big");
  expect(big.map(({ value }) => values.indexOf(value)).sort()).toEqual([0, 1, 2, 3, 4, 5]);
  expect(big.every(({ previous }, at) => previous === big[at - 1]?.value)).toBe(true);
});

test("a transaction's changes appear if it commits, and not if it fails", async () => {
  const { sim, db, table } = await logged();
  await table.put("a", 1);
  const seen = await consumer(sim, { cursor: await table.changesCursor() });
  const failing = db.transaction((tx) => {
    tx.table("t").put("b", 9);
    tx.table("t").put("a", 9, { ifAbsent: true });
  });
  await expect(failing).rejects.toMatchObject({ code: "condition-failed" });
  await db.transaction(async (tx) => {
    await tx.table("t").get("c");
    tx.table("t").put("b", 2);
    tx.table("t").delete("a");
  });
  await sim.advance(3000);
  expect(
    seen
      .lines()
      .filter((line) => line !== "put a - 1")
      .sort(),
  ).toEqual(["delete a 1 -", "put b - 2"]);
});

test("trimming keeps changes for the stated time, and then frees their space", async () => {
  const { sim, db, table } = await logged({ changes: "10s" });
  const cursor = await table.changesCursor();
  await table.putMany(Array.from({ length: 200 }, (_, n) => [`k${n}`, "x".repeat(1000)]));
  await sim.advance(9000);
  expect((await db.status()).changeLogs).toMatchObject([{ table: "t", keeps: "10s", shards: 1, delayMs: 0 }]);
  expect((await db.status()).changeLogs[0].bytes).toBeGreaterThan(200_000);
  await (await consumer(sim, { cursor })).reaches(200);
  await sim.advance(4000);
  expect(await (await consumer(sim, { cursor })).failure()).toMatchObject({ code: "expired" });
  expect(sim.parts("a").store.totals(tableSpan(headOf(sim).id)).bytes).toBeLessThan(20_000);
  await table.put("k0", "later");
  const seen = await consumer(sim);
  await seen.reaches(1);
  expect(seen.changes).toMatchObject([{ key: "k0", value: "later" }]);
});

test("a cursor that is damaged, or of another log, is refused with the cause", async () => {
  const { sim, db, table } = await logged();
  const other = await db.createTable("other", { strong: true, changes: "1h", changeShards: 1 });
  const cursor = await table.changesCursor();
  const refusal = async (cursor) => (await consumer(sim, { cursor })).failure();
  const flipped = [...cursor].map(
    (letter, at) => cursor.slice(0, at) + (letter === "B" ? "C" : "B") + cursor.slice(at + 1),
  );
  for (const damaged of [cursor.slice(0, -2), `${cursor}A`, "?", ...flipped]) {
    expect(await refusal(damaged)).toMatchObject({ code: "invalid", message: expect.stringContaining("damaged") });
  }
  expect((await refusal(await other.changesCursor())).message).toContain("another table");
  const elsewhere = await (await simulate({ seed: 2, peers: ["z"] })).client("app");
  const namesake = await elsewhere.createTable("t", { strong: true, changes: "1h" });
  expect((await refusal(await namesake.changesCursor())).message).toContain("another cluster");

  const following = await consumer(sim, { cursor });
  await sim.advance(100);
  await db.alterTable("t", { changes: false });
  expect(await following.failure()).toMatchObject({ code: "expired" });
  expect(await (await consumer(sim)).failure()).toMatchObject({ code: "invalid" });
  await db.alterTable("t", { changes: "1h", changeShards: 1 });
  expect(await refusal(cursor)).toMatchObject({ code: "expired", message: expect.stringContaining("switched off") });
  const last = await consumer(sim);
  await sim.advance(100);
  await db.dropTable("t");
  expect(await last.failure()).toMatchObject({ code: "no-such-table" });
  expect(sim.map().tables.map(({ name }) => name)).toEqual(["default", "other", "/changes/other"]);
});

test("the options are checked, and createTable can be repeated", async () => {
  const { db } = await logged({ changes: "1d" });
  await db.createTable("t", { strong: true, changes: "24h" });
  const refused = (call, text) =>
    expect(call).rejects.toMatchObject({ code: "invalid", message: expect.stringContaining(text) });
  await refused(db.createTable("t", { strong: true, changes: "2d" }), "differs in changes");
  await refused(db.createTable("q", { changes: "1h" }), "strong table");
  await refused(db.alterTable("default", { changes: "1h" }), "strong table");
  await refused(db.createTable("q", { strong: true, changeShards: 2 }), "changeShards");
  await refused(db.alterTable("t", { changeShards: 2 }), "switch it off first");
  for (const changes of [true, 5, "", "5", "10ms"]) await refused(db.alterTable("t", { changes }), "changes must be");
  expect(await db.alterTable("t", { changes: "2h" })).toMatchObject({ changes: "2h", changeShards: 1 });
  expect(await db.alterTable("t", { changes: false })).not.toHaveProperty("changeShards");
});
