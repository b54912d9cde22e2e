// Where transactions meet schemas, restores, global indexes, watchers and backups.
import * as v from "valibot";
import { expect, test } from "vitest";
import { sleep } from "../../src/base/clock.js";
import { SchemaError, type Transaction } from "../../src/client/index.js";
import { Read, Write } from "../../src/client/session/quorum-operations.js";
import { TOMBSTONE } from "../../src/model/content.js";
import { tableSpan } from "../../src/ring/position.js";
import { restore } from "../../src/tools/transfer/restore.js";
import { readTables } from "../sim/backups.js";
import { bank, bystander, holdBack, THREE, transfer, untilFinished } from "./stories.js";

test("what was read under intents before a restore is not written into the restored table", async () => {
  const { sim, accounts, balances } = await bank(1);
  const { db } = await bystander(sim, "slow");
  const { db: operator } = await bystander(sim, "operator");
  const { lines } = await sim.run(readTables(operator));
  async function* backup() {
    for (const line of lines) yield Buffer.from(`${line}\n`);
  }
  await accounts.put("ada", 5000);
  let runs = 0;
  const work = async (tx: Transaction) => {
    const ada = (await tx.table<number>("accounts").get("ada"))?.value as number;
    if (++runs < 3) await operator.table("accounts").increment("ada");
    if (runs === 3) {
      await restore(operator, backup(), { approve() {}, onProgress() {} });
      await db.listTables();
    }
    tx.table("accounts").put("ada", ada - 10);
  };
  await sim.run(db.transaction(work));
  expect(await balances()).toEqual([90, 100]);
});

test("a write that a slow schema refuses only because the run saw half of a commit runs again", async () => {
  const { sim, balances } = await bank(2);
  const { db } = await bystander(sim, "auditor");
  const { db: rival } = await bystander(sim, "rival");
  const schema = v.pipeAsync(
    v.number(),
    v.checkAsync(async (sum) => sum === 200),
  );
  const sums: number[] = [];
  const audit = db.transaction(async (tx) => {
    const ada = await tx.table<number>("accounts").get("ada");
    if (sums.length === 0) await rival.transaction(transfer);
    sums.push((ada?.value ?? 0) + ((await tx.table<number>("accounts").get("bob"))?.value ?? 0));
    tx.table("accounts", { schema }).put("sum", sums.at(-1) as number);
  });
  await sim.run(audit);
  expect([sums, await balances()]).toEqual([
    [210, 200],
    [90, 110],
  ]);
});

test("a patch that would not fit the handle's schema writes nothing", async () => {
  const { db } = await bank(3);
  const docs = await db.createTable("docs", { strong: true });
  await docs.put("d", { n: 1 });
  const schema = v.object({ n: v.pipe(v.number(), v.maxValue(2)) });
  const add = (key: string) => db.transaction((tx) => tx.table("docs", { schema }).patch(key, { add: { n: 1 } }));
  await add("d");
  await expect(add("d")).rejects.toBeInstanceOf(SchemaError);
  await expect(add("none")).rejects.toMatchObject({ failures: [{ code: "not-found" }] });
  expect((await docs.get("d"))?.value).toEqual({ n: 2 });
});

test("a transaction past a limit writes nothing, even if its function catches the refusal", async () => {
  const { db, accounts } = await bank(4);
  const work = (tx: Transaction) => {
    for (let at = 0; at <= 100; at++) {
      try {
        tx.table("accounts").put(`k${at}`, at);
      } catch {}
    }
  };
  await expect(db.transaction(work)).rejects.toMatchObject({ code: "too-large" });
  expect(await accounts.get("k0")).toBeUndefined();
});

test.each(["touch", "expiry", "same value again"])("a read-only transaction notices a change by %s", async (change) => {
  const { sim, accounts } = await bank(5);
  const { db, process } = await bystander(sim, "auditor");
  const rival = (await bystander(sim, "rival")).db.table("accounts");
  await accounts.put("ada", 100, { ttl: change === "expiry" ? "200ms" : "1h" });
  let runs = 0;
  const work = async (tx: Transaction) => {
    await tx.table("accounts").getMany(["ada", "bob"]);
    if (++runs > 1) return;
    if (change === "touch") await rival.touch("ada", { ttl: "2h" });
    else if (change === "expiry") await sleep(process, 300);
    else await rival.delete("ada").then(() => rival.put("ada", 100));
  };
  await sim.run(db.transaction(work));
  expect(runs).toBe(2);
});

test("a global index gains a commit's terms, even one whose entry was deleted under its intent, and no aborted term", async () => {
  const { sim, db } = await bank(6);
  const docs = await db.createTable("docs", { strong: true });
  await docs.createIndex("state", { global: "hashed" });
  const { db: slow } = await bystander(sim, "slow");
  const entries = async () => (await db.status()).indexes[0].entries;
  const found = async (state: string) => (await sim.run(docs.find({ state }).page())).items.map(({ key }) => key);
  // With an earlier term, the deletion of that one's entry would write the new one again too.
  await docs.put("d", {});
  await sim.advance(1000);
  const { id } = sim.map().tables.find(({ name }) => name === "docs").indexes[0];
  const stored = () =>
    sim
      .parts("a")
      .store.scan(tableSpan(id), { limit: 9 })
      .map(({ position }) => position);
  const { held, restore } = holdBack(slow, "transaction-commit");
  const result = slow.transaction((tx) => tx.table("docs").put("d", { state: "done" }));
  await sim.until(() => held.length > 0);
  await sim.advance(700);
  // As a replica does that is late with an earlier loss of the term, and reads the item without it.
  const [position] = stored();
  const tombstone = { quorum: undefined, sloppy: false, content: TOMBSTONE, ttlMs: 0 };
  const { version: after } = await sim.run(new Read(slow.origin, position, tombstone, (read) => read).run(undefined));
  await sim.run(new Write(slow.origin, position, { ...tombstone, after }).run(undefined));
  expect([await found("done"), await entries()]).toEqual([[], 0]);
  restore();
  held[0].send();
  await sim.run(result);
  const aborted = db.transaction((tx) => {
    tx.table("docs").put("d", { state: "never" });
    tx.table("accounts").check("ada", { ifAbsent: true });
  });
  await expect(aborted).rejects.toMatchObject({ code: "condition-failed" });
  await sim.advance(15_000);
  expect([await found("done"), await found("never"), await entries()]).toEqual([["d"], [], 1]);
});

test("a watcher is shown a commit, and no intent that was aborted", async () => {
  const { sim, db } = await bank(7);
  const { db: watcher } = await bystander(sim, "watcher");
  const shown: unknown[] = [];
  const watching = (async () => {
    for await (const item of watcher.table("accounts").watch("ada")) if (shown.push(item?.value) === 2) break;
  })();
  await sim.until(() => shown.length > 0);
  const { db: mortal, process } = await bystander(sim, "mortal");
  const { held } = holdBack(mortal, "transaction-commit");
  void mortal.transaction((tx) => transfer(tx, 99));
  await sim.until(() => held.length > 0);
  process.kill();
  await untilFinished(sim);
  await db.transaction(transfer);
  await sim.run(watching, 500);
  expect(shown).toEqual([100, 90]);
});

test("purges erase idempotency keys and deciding records once they are of no use", async () => {
  const { sim, db } = await bank(8);
  await db.transaction(transfer, { idempotencyKey: "k" });
  const { id } = sim.map().tables.find(({ name }) => name === "/transactions");
  const records = () => THREE.reduce((sum, peer) => sum + sim.parts(peer).store.totals(tableSpan(id)).count, 0);
  await untilFinished(sim);
  expect(records()).toBe(6);
  await sim.advance(480_000);
  expect(records()).toBe(0);
});

test("status shows each peer's pins while a backup runs", async () => {
  const { sim, db } = await bank(9);
  const { db: operator } = await bystander(sim, "operator");
  let during: Awaited<ReturnType<typeof db.status>> | undefined;
  const onPiece = async () => {
    during ??= await operator.status();
  };
  await sim.run(readTables(operator, { onPiece }));
  expect(during?.members.map(({ pins }) => pins)).toEqual([1, 1, 1]);
  expect(during?.notices?.[0]).toMatch(/keeps 1 snapshot for backups/);
  expect((await db.status()).notices).toEqual([]);
});
