import * as v from "valibot";
import { expect, test } from "vitest";
import { type Transaction, TransactionError } from "../../src/client/index.js";
import { Sim, simulate } from "../sim/cluster.js";
import { bank, bystander, holdBack, THREE, transfer, unfinished, untilFinished } from "./stories.js";

test("writes to several tables commit together, and later reads of the transaction see them", async () => {
  const { sim, db, balances } = await bank(1);
  const docs = await db.createTable("docs", { strong: true, sort: "number" });
  await docs.put(["gone", 1], "x");
  const seen = await db.transaction(async (tx) => {
    const left = await transfer(tx, 30);
    const table = tx.table("docs");
    table.put(["d", 1], { n: 1 }, { ifAbsent: true, ttl: "1h" });
    const before = table.get(["d", 1]);
    table.patch(["d", 1], { add: { n: 2 } }, { if: { n: 1 } });
    table.increment(["count", 0], 5);
    table.increment(["count", 0]);
    table.delete(["gone", 1]);
    table.check(["none", 0], { ifAbsent: true });
    const items = await table.getMany([
      ["d", 1],
      ["count", 0],
      ["gone", 1],
    ]);
    return [left, (await before)?.value, ...items.map((item) => item?.value)];
  });
  expect(seen).toEqual([70, { n: 1 }, { n: 3 }, 6, undefined]);
  expect(await balances()).toEqual([70, 130]);
  expect(await docs.get(["d", 1])).toMatchObject({ value: { n: 3 }, expiresAt: expect.any(Date) });
  expect((await docs.get(["count", 0]))?.value).toBe(6);
  expect(await docs.get(["gone", 1])).toBeUndefined();
  await untilFinished(sim, 500);
  expect((await db.listTables()).map(({ name }) => name)).toEqual(["accounts", "default", "docs"]);
  await expect(db.table("/transactions").get("x")).rejects.toMatchObject({ code: "no-such-table" });
  const { members } = await db.status();
  expect(members.reduce((sum, { transactions }) => sum + (transactions?.commits ?? 0), 0)).toBe(2);
});

test("a failed condition names every item that failed, and nothing is written", async () => {
  const { sim, db, accounts, balances } = await bank(2);
  const error = await db
    .transaction((tx) => {
      const table = tx.table<number>("accounts");
      table.put("new", 1);
      table.increment("bob", -101, { min: 0 });
      table.put("ada", 0, { ifAbsent: true });
      table.patch("nobody", { set: { a: 1 } });
    })
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TransactionError);
  expect(error).toMatchObject({ code: "condition-failed", table: "accounts", key: "bob" });
  expect(error.message).toMatch(/"bob" of accounts: The value is 100.*"ada" of accounts: The key already exists/);
  expect(error.failures).toMatchObject([
    { key: "bob", index: 1, code: "condition-failed" },
    { key: "ada", index: 2, code: "condition-failed", version: (await accounts.get("ada"))?.version },
    { key: "nobody", index: 3, code: "not-found" },
  ]);
  expect([...(await balances()), await accounts.get("new")]).toEqual([100, 100, undefined]);
  await untilFinished(sim, 500);
});

test("too many items or bytes, a quorum table and a listing are refused before anything is written", async () => {
  const { db, accounts } = await bank(3);
  const keys = (count: number) => Array.from({ length: count }, (_, at) => `k${at}`);
  const big = "x".repeat(1024 * 1024);
  const refusals: [(tx: Transaction) => unknown, string, RegExp][] = [
    [(tx) => keys(100).map((key) => tx.table("accounts").put(key, 1)), "too-large", /100 items/],
    [(tx) => tx.table("accounts").getMany(keys(100)), "too-large", /100 items/],
    [(tx) => keys(4).map((key) => tx.table("accounts").put(key, big)), "too-large", /4 MiB/],
    [(tx) => keys(101).map(() => tx.table("accounts").increment("n")), "too-large", /one item 100 times/],
    [(tx) => tx.table("default").put("k", 1), "invalid", /needs a strong table, and default is a quorum table/],
    [(tx) => tx.table("default").get("k"), "invalid", /needs a strong table/],
    [(tx) => tx.table("missing").put("k", 1), "no-such-table", /missing/],
    [(tx) => tx.table("accounts").scan(), "invalid", /cannot list/],
    [(tx) => tx.table("accounts").find(), "invalid", /cannot list/],
    [(tx) => tx.table("accounts").check("k", {}), "invalid", /check needs/],
    [(tx) => tx.table("accounts").put("k", 1, { w: 1 } as object), "invalid", /Unknown option "w"/],
  ];
  const { held: prepares, restore } = holdBack(db, "transaction-prepare");
  for (const [work, code, message] of refusals) {
    const result = db.transaction((tx) => {
      tx.table("accounts").put("first", 1);
      return work(tx);
    });
    await expect(result).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  }
  expect(prepares).toEqual([]);
  restore();
  await db.transaction((tx) => keys(100).map((key, at) => tx.table("accounts").put(key, at < 3 ? big : 1)));
  expect((await accounts.get("k99"))?.value).toBe(1);
});

test("a schema checks writes and reads, in order even if it is asynchronous, and a handle brings its own", async () => {
  const { sim, db } = await bank(4);
  const app = (await bystander(sim, "other")).db;
  const schema = v.pipeAsync(
    v.number(),
    v.checkAsync(async (n) => n >= 0, "No debts"),
  );
  const checked = app.table("accounts", { schema });
  const run = (amount: number) =>
    sim.run(
      app.transaction(async (tx) => {
        tx.table(checked).put("ada", amount);
        tx.table("accounts").increment("ada");
        return (await tx.table(checked).get("ada"))?.value;
      }),
    );
  expect(await run(5)).toBe(6);
  await expect(run(-1)).rejects.toThrow(/No debts/);
  const kept = await db.transaction((tx) => ({ table: tx.table("accounts") }));
  expect(() => kept.table.put("ada", 0)).toThrow(/has ended/);
  expect((await db.table("accounts").get("ada"))?.value).toBe(6);
});

test("a transaction that is cancelled or times out before its commit writes nothing", async () => {
  const { sim, db, balances } = await bank(5);
  const controller = new AbortController();
  const cancelled = async (tx: Transaction) => {
    await transfer(tx);
    controller.abort(new Error("Enough"));
  };
  await expect(db.transaction(cancelled, { signal: controller.signal })).rejects.toThrow("Enough");
  await expect(db.transaction(() => new Promise(() => {}), { timeout: "50ms" })).rejects.toThrow(/timed out/);
  expect(await balances()).toEqual([100, 100]);
  expect(unfinished(sim)).toEqual([]);
});

test("sixteen callers on the same two keys all get through, beside plain writes and reads of both", async () => {
  const { sim, balances } = await bank(6);
  const clients = [];
  for (const name of ["c0", "c1", "c2", "c3"]) clients.push(await bystander(sim, name));
  const caller = async (at: number) => {
    const { db } = clients[at % 4];
    const [from, to] = at % 2 ? ["ada", "bob"] : ["bob", "ada"];
    for (let round = 0; round < 8; round++) {
      await db.transaction((tx) => transfer(tx, 1, from, to));
      await db.table("accounts").increment("ada", 0);
      const items = await db.transaction((tx) => tx.table<number>("accounts").getMany(["ada", "bob"]));
      expect(items.reduce((sum, item) => sum + (item?.value ?? 0), 0)).toBe(200);
    }
  };
  const began = sim.scheduler.time;
  await sim.run(Promise.all(Array.from({ length: 16 }, (_, at) => caller(at))));
  expect(sim.scheduler.time - began).toBeLessThan(20_000);
  expect(await balances()).toEqual([100, 100]);
  await untilFinished(sim);
});

test("transactions wait for the last peer's upgrade, and the decisions have as many replicas as any table", async () => {
  const sim = await simulate({ seed: 7, peers: THREE });
  const db = await sim.client("app");
  await db.createTable("accounts", { strong: true });
  await db.transaction((tx) => tx.table("accounts").put("ada", 1));
  const replicas = () => sim.map().tables.find(({ name }) => name === "/transactions")?.options.replicas;
  await db.alterTable("accounts", { replicas: 5 });
  expect(replicas()).toBe(5);
  await db.dropTable("accounts");
  await db.alterTable("default", { replicas: 2 });
  expect(replicas()).toBe(2);

  const old = new Sim({ seed: 7, peers: [] });
  old.levels.set("a", 1);
  await old.run(old.add("a").started);
  await expect((await old.client("app")).transaction(() => 1)).rejects.toThrow(/A transaction needs feature level 2/);
});
