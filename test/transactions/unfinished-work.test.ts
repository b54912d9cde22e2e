import { expect, test } from "vitest";
import { NOTE_SPAN } from "../../src/model/key-space.js";
import { decodeStrong, encodeStrong, isDeadBy } from "../../src/model/record.js";
import { absentState, NO_BALLOT } from "../../src/model/strong-record.js";
import { NO_WORK } from "../../src/model/work.js";
import { bank, bystander, holdBack, stall, stateOn, THREE, transfer, unfinished, untilFinished } from "./stories.js";

const tombstoneWith = (work) => encodeStrong({ ballot: NO_BALLOT, sequence: 1, state: { ...absentState(0), work } });

test("a tombstone with work is never dead", () => {
  const intent = { stamp: { time: 1, origin: 1 }, age: 1, decider: "12345678d", write: undefined };
  const record = tombstoneWith({ ...NO_WORK, intent });
  expect(decodeStrong(record, "read").state.work?.intent).toEqual(intent);
  expect([record, tombstoneWith(undefined)].map((each) => isDeadBy(each, Infinity))).toEqual([false, true]);
});

test("a purge spares the intent of an absent key, however long its resolve takes", async () => {
  const { sim, db, accounts } = await bank(5);
  const { resume } = stall(sim, "resolve");
  await db.transaction((tx) => tx.table("accounts").put("new", 1));
  // These set purges going in every range, with marks above the intent's time.
  const others = Array.from({ length: 100 }, (_, at) => `k${at}`);
  await accounts.deleteMany(others);
  await sim.poll(() => others.every((key) => !stateOn(sim, "a", key)), 200_000, "a purge");
  resume();
  await untilFinished(sim);
  expect((await accounts.get("new"))?.value).toBe(1);
});

test("a client that dies before its commit leaves nothing, with nobody touching its keys, though every peer restarts", async () => {
  const { sim, balances } = await bank(1);
  const { db, process } = await bystander(sim, "mortal");
  const { held } = holdBack(db, "transaction-commit");
  void db.transaction(transfer);
  await sim.until(() => held.length > 0);
  process.kill();
  await sim.run(Promise.all(THREE.map((name) => sim.restart(name).started)));
  expect(unfinished(sim)).not.toEqual([]);
  await untilFinished(sim, 15_000);
  expect(await balances()).toEqual([100, 100]);
});

test("a commit whose owner dies before it resolves is finished by the others, and lingers in their status meanwhile", async () => {
  const { sim, db } = await bank(2);
  const { resume } = stall(sim, "resolve");
  await db.transaction(transfer);
  const decider = THREE.find((name) => sim.machine(name).peer.member.work.finishers.some(({ begun }) => begun?.size));
  await sim.advance(1600);
  expect((await db.status()).notices?.join()).toMatch(/unfinished work/);
  sim.crash(decider as string);
  resume();
  await untilFinished(sim, 10_000);
  const survivor = sim.running()[0];
  expect(["ada", "bob"].map((key) => String(stateOn(sim, survivor, key)?.content.bytes))).toEqual(["90", "110"]);
});

test("work moves with its range, and outlasts the drop of another of its tables", async () => {
  const { sim, db, balances } = await bank(3);
  await db.createTable("passing", { strong: true });
  const { resume } = stall(sim, "forget");
  const resolves = stall(sim, "resolve");
  await db.transaction(async (tx) => {
    await transfer(tx);
    tx.table("passing").put("k", 1);
  });
  await db.dropTable("passing");
  await sim.run(sim.add("d").started);
  await sim.settle();
  resume();
  resolves.resume();
  await untilFinished(sim);
  expect(await balances()).toEqual([90, 110]);
});

test("mending makes lost notes again, and a note that is not due reminds nobody", async () => {
  const { sim } = await bank(4);
  const { store, clock } = sim.parts("a");
  const { work } = sim.machine("a").peer.member;
  store.apply(sim.position("later", "accounts"), tombstoneWith({ ...NO_WORK, dueAt: Math.floor(clock.now()) + 5000 }));
  await sim.run(store.dropSpan(NOTE_SPAN));
  await sim.run(work.notes.renote(NOTE_SPAN));
  await sim.advance(4000);
  expect([store.totals(NOTE_SPAN).count, work.lingering]).toEqual([1, 0]);
  await sim.advance(2000);
  expect(work.lingering).toBe(1);
});
