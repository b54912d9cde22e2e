import { expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { ShardReader } from "../../src/client/changes/shards.js";
import { digestOf } from "../../src/model/record.js";
import { logOf } from "../../src/ring/change-logs.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { restore } from "../../src/tools/transfer/restore.js";
import { readTables } from "../sim/backups.js";
import { consumer, headOf, logged, onAppend, workOn } from "./logs.js";
import { cluster, subscribed } from "./stories.js";

const LOST = new RingletError("outcome-unknown", "The reply was lost");
const loseReply = (send) => send().then(() => Promise.reject(LOST));
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

test("a lost reply, a new owner and a deposed one add nothing twice", async () => {
  const { sim, table } = await logged();
  const seen = await consumer(sim);
  const [owner] = sim.owners("k", "t");
  const late = [];
  const restore = onAppend(sim, (send) => late.push(send) && loseReply(send), [owner]);
  for (const n of upTo(3)) await table.put("k", `${n}`.padEnd(6000));
  await seen.reaches(3);
  // A head's new owner remembers no ids, and must search the pages.
  const head = headOf(sim).owners[0];
  sim.crash(head);
  await sim.advance(3000);
  await sim.run(sim.restart(head).started);
  await sim.settle();
  sim.machine(owner).process.freeze();
  await table.put("k", "last");
  await seen.reaches(4);
  sim.machine(owner).process.thaw();
  if (head !== owner) await sim.run(Promise.allSettled(late.map((send) => send())));
  restore();
  await sim.advance(4000);
  expect(seen.changes.map(({ value }) => value.trim())).toEqual(["0", "1", "2", "last"]);
});

test("a change that is still in its record holds trimming back, and an append from before the trim is refused", async () => {
  const { sim, table } = await logged({ changes: "1s" });
  const seen = await consumer(sim);
  const late = [];
  const restore = onAppend(sim, (send) => late.push(send) && loseReply(send));
  await table.put("k", 1);
  await sim.advance(8000);
  expect(headOf(sim).on("a").start).toBe(0);
  restore();
  await sim.poll(() => headOf(sim).on("a").start > 0);
  await sim.advance(3000);
  expect(await sim.run(late[0]())).toMatchObject({ isRefused: true });
  expect(seen.lines()).toEqual(["put k - 1"]);
});

test("an owner whose floor has been trimmed commits a newer one, and delivers", async () => {
  const { sim, table } = await logged({ changes: "1s", ranges: 6 });
  const other = upTo(50).find((n) => sim.owners(`k${n}`, "t")[0] !== sim.owners("k", "t")[0]);
  const seen = await consumer(sim);
  await table.put("k", 1);
  await seen.reaches(1);
  await table.put(`k${other}`, 1);
  await seen.reaches(2);
  await sim.poll(() => headOf(sim).on("a").start === headOf(sim).on("a").end);
  await table.put("k", 2);
  await seen.reaches(3, 500);
});

test("switching on gives every range a new generation, and returns only once a majority of each has it", async () => {
  const { sim, db, table } = await cluster({ strong: true, replicas: 1 });
  const [owner] = sim.owners("k", "t");
  const others = sim.running().filter((name) => name !== owner);
  await table.put("k", 1);
  const admin = await sim.client("admin", [others[0]], { direct: false, retryFor: "100ms" });
  sim.network.partition([owner], [...others, "admin"]);
  await expect(admin.alterTable("t", { changes: "1h" })).rejects.toMatchObject({ code: "outcome-unknown" });
  sim.network.heal();
  await sim.settle();
  await db.alterTable("t", { changes: "1h" });
  const entry = tableNamed(sim.map(), "t");
  expect(entry.ring[0].generation).toBeGreaterThanOrEqual(logOf(sim.map(), entry).id);
  await table.put("k", 2);
  const seen = await consumer(sim);
  await seen.reaches(1);
  expect(seen.lines()).toEqual(["put k 1 2"]);
});

test("a write that its lingering owner could not commit never reaches the log", async () => {
  const { sim, table } = await logged();
  await table.put("k", 1);
  const [owner, ...others] = sim.owners("k", "t");
  const seen = await consumer(sim, { from: "start" }, others);
  await seen.reaches(1);
  const beside = await sim.client("beside", [owner], { direct: false, timeout: "300ms" });
  const appends = [];
  onAppend(sim, (send, request) => appends.push(request) && send(), [owner]);
  sim.network.partition([owner, "beside"], [...others, "writer", "consumer"]);
  await expect(beside.table("t").put("k", "never")).rejects.toThrow();
  expect(workOn(sim, owner, "k").changes.list.length).toBeGreaterThan(0);
  await table.put("k", 2);
  sim.network.heal();
  await sim.settle();
  await sim.advance(15_000);
  expect(appends.filter(({ entries }) => entries.includes("never"))).toEqual([]);
  expect(seen.lines()).toEqual(["put k - 1", "put k 1 2"]);
});

test("a consumer is never given an offset that the head's owner alone has", async () => {
  const { sim, table } = await logged();
  await table.put("k", 1);
  await sim.advance(100);
  const [owner, ...others] = headOf(sim).owners;
  const beside = await consumer(sim, { from: "start" }, [owner]);
  await beside.reaches(1);
  const { end } = headOf(sim).on(owner);
  const reader = new ShardReader(beside.db.origin, logOf(sim.map(), tableNamed(sim.map(), "t")), 0);
  const { sends } = sim.machine(owner).peer.member.changeLogs.shards;
  const entries = Buffer.from(headOf(sim).on(owner).tail).fill(0, 4, 8);
  entries.writeDoubleBE(2 ** 52, 16);
  sim.network.partition([owner, "consumer"], others);
  await sim.run(sends.append({ position: headOf(sim).position, hops: 0, floor: end, entries }).catch(() => {}));
  expect(headOf(sim).on(owner).end).toBeGreaterThan(end);
  // A consumer that waits is also stopped by its subscription, which needs a majority. One that reads at once is not.
  await expect(sim.run(reader.bounds())).rejects.toMatchObject({ code: "unavailable" });
  await sim.advance(2000);
  expect(beside.changes).toHaveLength(1);
});

test("with its shard out of reach a record fills up and refuses writes, but never a resolve or an expiry", async () => {
  const { sim, db, table } = await logged();
  const restore = onAppend(sim, () => Promise.reject(LOST));
  const value = (n) => `${n}`.padEnd(850_000);
  for (const n of upTo(5)) await table.put("k", value(n));
  await db.transaction((tx) => tx.table("t").put("k", 5, { ttl: "3s" }));
  const hasty = await sim.client("hasty", sim.running(), { retryFor: "50ms", timeout: "300ms" });
  await expect(hasty.table("t").put("k", 6)).rejects.toMatchObject({ code: "overloaded" });
  await expect(hasty.transaction((tx) => tx.table("t").put("k", 6))).rejects.toMatchObject({ code: "overloaded" });
  await sim.advance(12_000);
  expect(await table.get("k")).toBeUndefined();
  expect((await db.status()).problems.join()).toMatch(/log of changes of t is \d+ s behind/);
  restore();
  const seen = await consumer(sim);
  await seen.reaches(7);
  expect(seen.changes.map(({ value }) => value && Number(value))).toEqual([0, 1, 2, 3, 4, 5, undefined]);
});

test("undelivered changes outlive splits, moves and purges of their tombstones, none of which is a change", async () => {
  const { sim, db, table } = await logged({ partitioning: "dynamic" }, undefined, 50);
  const restore = onAppend(sim, () => Promise.reject(LOST));
  for (const n of upTo(10)) await table.put(`k${n}`, n);
  for (const n of upTo(5)) await table.delete(`k${n}`);
  await db.split("k3", "t");
  await sim.advance(5000);
  await sim.run(sim.add("d").started);
  restore();
  await sim.settle();
  await sim.poll(() => tableNamed(sim.map(), "t").ring.some(({ purged }) => purged));
  await table.put("k0", "again");
  await db.repair();
  const seen = await consumer(sim);
  await seen.reaches(16);
  await sim.advance(2000);
  const expected = [...upTo(10).map((n) => `put k${n} - ${n}`), ...upTo(5).map((n) => `delete k${n} ${n} -`)];
  expect(seen.lines().sort()).toEqual([...expected, "put k0 - again"].sort());
});

test("a re-issue, a receipt, a repair, a move and an aborted intent each write the record, and none is a change", async () => {
  const { sim, db, table } = await logged();
  const seen = await consumer(sim);
  await table.put("k", 1);
  await sim.advance(2000);
  const [owner, next, last] = sim.owners("k", "t");
  const digestOn = (peer) => digestOf(sim.parts(peer).store.get(sim.position("k", "t")));
  const writesOn = async (peer, act) => {
    const before = digestOn(peer);
    await act();
    await sim.poll(() => digestOn(peer) !== before);
    await sim.advance(2000);
    expect(seen.lines()).toEqual(["put k - 1"]);
  };
  await writesOn(next, () => expect(table.put("k", 2, { ifAbsent: true })).rejects.toThrow());
  await writesOn(next, async () => {
    const other = await db.createTable("other", { strong: true, partitioning: "fixed", ranges: 1 });
    await other.put("taken", 0);
    const failing = db.transaction((tx) => {
      tx.table("t").put("k", 3);
      tx.table("other").put("taken", 3, { ifAbsent: true });
    });
    await expect(failing).rejects.toMatchObject({ code: "condition-failed" });
  });
  sim.crash(owner);
  await writesOn(last, () => table.get("k"));
  await writesOn(next, () => expect(table.put("k", 2, { ifAbsent: true })).rejects.toThrow());
  await sim.run(sim.restart(owner).started);
  await sim.settle();
  await db.repair();
  expect(digestOn(owner)).toBe(digestOn(next));
  await sim.run(sim.add("d").started);
  await sim.settle();
  await sim.run(db.cluster.leave(sim.parts(last).self));
  await sim.poll(() => digestOn("d") !== 0);
  await table.put("k", 4);
  await seen.reaches(2);
  await sim.advance(2000);
  expect(seen.lines()).toEqual(["put k - 1", "put k 1 4"]);
});

test("a delete at the very edge of the trimmed log is given, or its cursor has expired", async () => {
  const { sim, db, table } = await logged({ changes: "5s" });
  const before = await table.changesCursor();
  await table.put("k", "x".repeat(30_000));
  await sim.advance(3000);
  const edge = await table.changesCursor();
  await table.delete("k");
  await sim.poll(() => headOf(sim).on("a").start > 0);
  expect(await (await consumer(sim, { cursor: before })).failure()).toMatchObject({ code: "expired" });
  const seen = await consumer(sim, { cursor: edge });
  await seen.reaches(1);
  expect(seen.changes).toMatchObject([{ type: "delete" }]);

  const reader = new ShardReader(db.origin, logOf(sim.map(), tableNamed(sim.map(), "t")), 0);
  const { start } = await sim.run(reader.bounds());
  const view = await sim.run(reader.view(start));
  await expect(sim.run(reader.read(start + 1))).rejects.toMatchObject({ code: "invalid" });
  await sim.advance(6000);
  await expect(sim.run(reader.read(start, undefined, view))).rejects.toMatchObject({ code: "expired" });
  expect(await (await consumer(sim, { cursor: edge })).failure()).toMatchObject({ code: "expired" });
});

test("a consumer that stalls loses nothing, and no peer holds anything for it", async () => {
  const { sim, table } = await logged();
  const db = await sim.run(sim.connect("slow", sim.running()));
  const feed = db.table("t").changes({ from: "start" });
  await table.put("k", 0);
  await sim.run(feed.next());
  for (const n of upTo(20)) await table.put("k", n + 1);
  await sim.advance(1000);
  expect([...subscribed(sim, "clients"), ...subscribed(sim, "peers")]).toEqual([]);
  for (const n of upTo(20)) expect((await sim.run(feed.next())).value.value).toBe(n + 1);
});

test("an item that had an expiry before the log began expires into it, with no read", async () => {
  const { sim, db, table } = await cluster({ strong: true });
  await table.put("k", 1, { ttl: "5s" });
  await db.alterTable("t", { changes: "1h" });
  const seen = await consumer(sim);
  await seen.reaches(1, 8000);
  expect(seen.lines()).toEqual(["expire k 1 -"]);
});

test("changes that were undelivered when the log ended leave their records, and are not in the next log", async () => {
  const { sim, db, table } = await logged();
  const restore = onAppend(sim, () => Promise.reject(LOST));
  await table.putMany([
    ["a", 1],
    ["b", 1],
  ]);
  await db.alterTable("t", { changes: false });
  await db.alterTable("t", { changes: "1h" });
  restore();
  await table.put("a", 2);
  const seen = await consumer(sim);
  await sim.advance(4000);
  expect([seen.lines(), workOn(sim, "a", "b")]).toEqual([["put a 1 2"], undefined]);
});

test.each(["restore", "recover"])("%s ends the log, and begins a new one", async (cause) => {
  const { sim, db, table } = await logged();
  await table.put("k", 1);
  const cursor = await table.changesCursor();
  await sim.advance(1000);
  if (cause === "restore") {
    const plain = await sim.run(sim.connect("restorer", sim.running()));
    const { lines } = await sim.run(readTables(plain));
    async function* input() {
      for (const line of lines) yield Buffer.from(`${line}\n`);
    }
    await sim.run(restore(plain, input(), { approve() {}, onProgress() {} }));
  } else {
    for (const name of ["b", "c"]) sim.crash(name);
    await sim.advance(30_000);
    await sim.run(db.cluster.recover(await sim.run(db.cluster.previewRecovery())));
  }
  expect(await (await consumer(sim, { cursor })).failure()).toMatchObject({ code: "expired" });
  const fresh = await table.changesCursor();
  await table.put("k", 2);
  for (const start of [{ cursor: fresh }, { from: "start" }]) {
    const seen = await consumer(sim, start);
    await seen.reaches(1);
    expect(seen.lines()).toEqual(["put k 1 2"]);
  }
});
