// Each story is the counterexample that one rule of the protocol closes.
import { expect, test } from "vitest";
import { sleep } from "../../src/base/clock.js";
import { RingletError } from "../../src/base/errors.js";
import type { Transaction } from "../../src/client/index.js";
import { readTables } from "../sim/backups.js";
import { bank, bystander, holdBack, intercept, type Sent, stall, stateOn, transfer, untilFinished } from "./stories.js";

const ignored = { reply() {}, fail() {} };
/** Past a receipt's minute, and a purge. */
const LONG_MS = 125_000;

/** Begins a transaction on a client of its own, and holds back its first commit. */
async function uncommitted(sim, work: (tx: Transaction) => unknown, name = "slow") {
  const { db, process } = await bystander(sim, name);
  const { held, restore } = holdBack(db, "transaction-commit");
  const runs = { count: 0 };
  const result = db.transaction((tx) => {
    runs.count++;
    return work(tx);
  });
  result.catch(() => {});
  await sim.until(() => held.length > 0);
  restore();
  return { db, process, commit: held[0], result, runs };
}

test.each([0, LONG_MS])(
  "a commit that comes %i ms after its abort fails, and the function runs again",
  async (waitMs) => {
    const { sim, accounts, balances } = await bank(1);
    const { commit, result, runs } = await uncommitted(sim, transfer);
    await accounts.increment("ada", 1);
    await sim.advance(waitMs);
    commit.send();
    expect(await sim.run(result)).toBe(91);
    expect([runs.count, ...(await balances())]).toEqual([2, 91, 110]);
  },
);

test.each([
  [100, 90],
  [LONG_MS, "outcome-unknown"],
])("a commit whose reply is lost, and is retried after %i ms, never runs twice", async (waitMs, outcome) => {
  const { sim, balances } = await bank(2);
  const { db, commit, result, runs } = await uncommitted(sim, transfer);
  db.origin.links.call(commit.peer, commit.call as never, commit.request, ignored);
  await sim.advance(waitMs as number);
  await sim.run(db.transaction((tx) => tx.table("accounts").put("other", 1)));
  commit.waiter.fail(new RingletError("outcome-unknown", "The link closed"), commit.peer);
  expect(await sim.run(result.catch(({ code }) => code))).toBe(outcome);
  expect([runs.count, ...(await balances())]).toEqual([1, 90, 110]);
});

test("a late duplicate of a prepare does not put back an intent that was resolved", async () => {
  const { sim, db, balances } = await bank(3);
  const prepares: Sent[] = [];
  intercept(db.origin.links, (sent) => void (sent.call.name === "transaction-prepare" && prepares.push(sent)));
  const { resume } = stall(sim, "forget");
  await db.transaction((tx) => tx.table("accounts").increment("ada", 5));
  await sim.advance(100);
  db.origin.links.call(prepares[0].peer, prepares[0].call as never, prepares[0].request, ignored);
  await sim.advance(100);
  expect(await balances()).toEqual([105, 100]);
  resume();
  await untilFinished(sim);
});

test("a read or listing that finds no decision looks at the item again", async () => {
  const { sim, db } = await bank(4);
  const reader = (await bystander(sim, "reader")).db.table("accounts");
  const [resolves, lookUps] = [stall(sim, "resolve"), stall(sim, "lookUp")];
  await db.transaction(transfer);
  const listed = async () => (await reader.scan().page()).items.map(({ value }) => value).sort();
  const reads = Promise.all([reader.get("ada").then((item) => item?.value), listed()]);
  await sim.until(() => lookUps.waiting.length >= 2);
  resolves.resume();
  await sim.advance(100);
  lookUps.resume();
  expect(await sim.run(reads)).toEqual([90, [110, 90]]);
});

test("reads do not wait for an intent or for the write that it blocks, and a condition is judged on its outcome", async () => {
  const { sim, accounts } = await bank(5);
  const writer = (await bystander(sim, "writer")).db.table("accounts");
  const { commit, result } = await uncommitted(sim, transfer);
  const blocked = writer.increment("bob", -110, { min: 0 });
  const began = sim.scheduler.time;
  await sim.advance(20);
  expect((await accounts.get("bob"))?.value).toBe(100);
  commit.send();
  expect(await sim.run(Promise.all([result, blocked]))).toEqual([90, 0]);
  expect(sim.scheduler.time - began).toBeLessThan(200);
});

test.each([0, LONG_MS])("a read-only transaction notices a key that came and went %i ms ago", async (waitMs) => {
  const { sim, db } = await bank(6);
  const { db: auditor } = await bystander(sim, "auditor");
  const { db: writer } = await bystander(sim, "writer");
  // Ada has 0 just while the flag is there.
  const raise = (tx: Transaction) => {
    tx.table("accounts").put("flag", 1);
    tx.table("accounts").put("ada", 0);
  };
  const lower = (tx: Transaction) => {
    tx.table("accounts").delete("flag");
    tx.table("accounts").put("ada", 100);
  };
  let second: Sent | undefined;
  const restore = intercept(auditor.origin.links, (sent) => {
    if (Reflect.get(sent.request ?? {}, "withValue") !== false || !sent.request.position.endsWith("flag")) return false;
    second = sent;
    return true;
  });
  const result = auditor.transaction(async (tx) => {
    const flag = await tx.table("accounts").get("flag");
    if (!second) await writer.transaction(raise);
    return [flag?.value, (await tx.table("accounts").get("ada"))?.value];
  });
  await sim.until(() => second !== undefined);
  await sim.advance(100);
  await db.transaction(lower);
  await sim.advance(waitMs);
  if (waitMs > 0) expect(stateOn(sim, "a", "flag")).toBeUndefined();
  restore();
  second?.send();
  expect(await sim.run(result)).toEqual([undefined, 100]);
});

test.each(["gives", "throws"])("a function that %s half of a commit runs again", async (way) => {
  const { sim } = await bank(7);
  const { db } = await bystander(sim, "auditor");
  stall(sim, "resolve");
  const { commit, result } = await uncommitted(sim, transfer);
  const sums: number[] = [];
  const audit = db.transaction(async (tx) => {
    const ada = await tx.table<number>("accounts").get("ada");
    if (sums.length === 0) await (commit.send() ?? result);
    sums.push((ada?.value ?? 0) + ((await tx.table<number>("accounts").get("bob"))?.value ?? 0));
    if (way === "throws") throw sums.at(-1);
    return sums.at(-1);
  });
  expect(await sim.run(audit.catch((thrown) => thrown))).toBe(200);
  expect(sums).toEqual([210, 200]);
});

test.each([false, true])(
  "a transaction whose keys always change under it takes intents (writing: %s)",
  async (writes) => {
    const { sim } = await bank(8);
    const { db, process } = await bystander(sim, "slow");
    const rival = (await bystander(sim, "rival")).db.table("accounts");
    let runs = 0;
    const work = async (tx: Transaction) => {
      runs++;
      await tx.table("accounts").getMany(["ada", "bob"]);
      void rival.increment("ada");
      await sleep(process, 50);
      if (writes) tx.table("accounts").put("bob", 0);
    };
    await sim.run(db.transaction(work));
    expect(runs).toBe(3);
  },
);

test("the older of two transactions takes an item at once, and the younger waits", async () => {
  const { sim, balances } = await bank(9);
  const add = (by: number) => (tx: Transaction) => tx.table("accounts").increment("ada", by);
  const { db: elder } = await bystander(sim, "elder");
  const { held, restore } = holdBack(elder, "transaction-prepare");
  const oldest = elder.transaction(add(1));
  await sim.advance(10);
  const middle = await uncommitted(sim, add(10));
  const youngest = (await bystander(sim, "junior")).db.transaction(add(100));
  await sim.advance(100);
  expect(await balances()).toEqual([100, 100]);
  restore();
  held[0].send();
  await sim.run(oldest, 100);
  middle.commit.send();
  await sim.run(Promise.all([middle.result, youngest]));
  expect([middle.runs.count, ...(await balances())]).toEqual([2, 211, 100]);
});

test("an item expires under an intent only by aborting it", async () => {
  const { sim, accounts } = await bank(10);
  await accounts.put("lease", 1, { ttl: "300ms" });
  const { commit, result } = await uncommitted(sim, async (tx) => {
    const isHeld = Boolean(await tx.table("accounts").get("lease"));
    tx.table("accounts").put("ada", isHeld ? 1 : 0);
    return isHeld;
  });
  await sim.advance(400);
  expect(await accounts.get("lease")).toBeUndefined();
  commit.send();
  expect(await sim.run(result)).toBe(false);
});

test("calls with one idempotency key run once, even while the first is in doubt", async () => {
  const { sim, db, balances } = await bank(11);
  const { db: first } = await bystander(sim, "first");
  const { db: second } = await bystander(sim, "second");
  const { held, restore } = holdBack(first, "transaction-commit");
  const pay = (client: typeof db) => client.transaction((tx) => transfer(tx, 60), { idempotencyKey: "k" });
  const results = [pay(first)];
  await sim.until(() => held.length > 0);
  results.push(pay(second));
  await sim.advance(50);
  restore();
  held[0].send();
  expect([...(await sim.run(Promise.all(results))), await pay(db)]).toEqual([40, 40, 40]);
  expect(await balances()).toEqual([40, 160]);
});

test("find, count and scan show a commit that has not been resolved, and no intent that has not committed", async () => {
  const { sim, db } = await bank(12);
  const docs = await db.createTable("docs", { strong: true });
  await docs.createIndex("state");
  await docs.put("old", { state: "draft" });
  await docs.put("gone", { state: "draft" });
  const keys = async (listing) => (await sim.run(listing.page())).items.map(({ key }) => key).sort();
  const seen = async () => [
    await keys(docs.find({ state: "done" })),
    await keys(docs.scan()),
    await sim.run(docs.scan().count()),
  ];
  stall(sim, "resolve");
  const { commit, result } = await uncommitted(sim, (tx) => {
    for (const key of ["old", "new"]) tx.table("docs").put(key, { state: "done" });
    tx.table("docs").delete("gone");
  });
  expect(await seen()).toEqual([[], ["gone", "old"], 2]);
  commit.send();
  await sim.run(result);
  expect(await seen()).toEqual([["new", "old"], ["new", "old"], 2]);
});

test("a backup holds a half-resolved transaction whole, and an uncommitted one not at all", async () => {
  const { sim, db } = await bank(13);
  const { db: operator } = await bystander(sim, "operator");
  stall(sim, "resolve", ({ position }) => position.endsWith("bob"));
  await db.transaction(transfer);
  await uncommitted(sim, (tx) => tx.table("accounts").put("ghost", 5));
  const { items } = await sim.run(readTables(operator));
  const values = Object.fromEntries(items.map(({ place, contents }) => [place, contents[0].value]));
  expect(values).toEqual({ "accounts/ada": 90, "accounts/bob": 110 });
});

test("a later step carries the generation of the prepares, and waits until its owner has that epoch", async () => {
  const { sim, db } = await bank(14);
  await sim.run(readTables((await bystander(sim, "operator")).db));
  const { commit, result } = await uncommitted(sim, transfer);
  expect(commit.request.generation).toBe(sim.map().cutEpoch);
  // As if a prepare had come after a cut that neither the client nor the deciding peer has heard of.
  Object.assign(commit.request, { generation: sim.map().epoch + 1 });
  commit.send();
  expect(await sim.run(Promise.race([result, sleep(sim.machine("a").process, 300)]))).toBeUndefined();
  await db.createTable("next");
  expect(await sim.run(result)).toBe(90);
});
