import { AsyncLocalStorage } from "node:async_hooks";
import { expect, test } from "vitest";
import { Turns } from "../../src/client/session/turns.js";
import { KEEP } from "../../src/client/update.js";
import { decodeVersion } from "../../src/model/version-token.js";
import { changeItemCall } from "../../src/protocol/strong-items.js";
import { simulate } from "../sim/cluster.js";
import { codeOf, intercept } from "../sim/frames.js";

const PEERS = ["a", "b", "c"];
const merge = (lists) => [...new Set(lists.flat())];
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

async function cluster(strong, clients) {
  const sim = await simulate({ seed: 1, peers: PEERS });
  const table = await (await sim.client("admin")).createTable("t", { strong });
  await sim.settle();
  const connect = (n) => sim.connect(`client${n}`, [PEERS[n % 3]], { direct: false });
  const dbs = await sim.run(Promise.all(upTo(clients).map(connect)));
  return { sim, table, tables: dbs.map((db) => db.table("t")) };
}

test.each([
  { strong: false, updates: 2000, clients: 1 },
  { strong: false, updates: 600, clients: 3 },
  { strong: false, updates: 330, clients: 330 },
  { strong: true, updates: 900, clients: 3 },
  { strong: true, updates: 100, clients: 100 },
])("$updates updates of one key from $clients clients all count (strong: $strong)", async (story) => {
  const { sim, table, tables } = await cluster(story.strong, story.clients);
  sim.network.latencyMs = () => 2 + sim.random() * 4;
  let changes = 0;
  const add = (n) => tables[n % story.clients].update("k", (list = []) => ++changes && [...list, n], { merge });
  await sim.run(Promise.all(upTo(story.updates).map(add)), 600_000);
  const siblings = await table.get("k").then(
    ({ value }) => [value],
    ({ values }) => values,
  );
  expect(merge(siblings).toSorted((a, b) => a - b)).toEqual(upTo(story.updates));
  expect(siblings.length).toBeLessThanOrEqual(story.clients);
  if (!story.strong) expect(changes).toBe(story.updates);
});

test("a change that throws, or that updates its own key, holds up no other update", async () => {
  const { sim, table, tables } = await cluster(false, 1);
  const add = (n) => tables[0].update("k", (list = []) => [...list, n], { merge });
  const failing = tables[0].update("k", () => Promise.reject(new Error("mine")), { merge });
  const nested = tables[0].update("k", async (list = []) => (await add(1)) && [...list, 2], { merge });
  const outcomes = await sim.run(Promise.allSettled([failing, nested, add(3)]));
  expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "fulfilled", "fulfilled"]);
  expect((await table.get("k", { merge })).value.toSorted()).toEqual([1, 2, 3]);
});

test("in an outage, the updates that wait for one key fail together", async () => {
  const { sim, tables } = await cluster(false, 1);
  for (const name of PEERS) sim.crash(name);
  const updates = upTo(500).map(() => tables[0].update("k", () => [], { merge }).catch(({ code }) => code));
  expect(new Set(await sim.run(Promise.all(updates), 30_000))).toEqual(new Set(["unavailable"]));
});

test("past 100,000 updates waiting for one key, the next is refused at once", async () => {
  const turns = new Turns({ elapsed: () => 0 }, 1000);
  for (let n = 0; n <= 100_000; n++) void turns.take("k", () => new Promise(() => {}));
  await expect(turns.take("k", async () => 1)).rejects.toMatchObject({ code: "overloaded" });
  expect(await turns.take("other", async () => 1)).toBe(1);
});

test.each([false, true])("waiting updates share a write, and each gets its own result (strong: %s)", async (strong) => {
  const {
    sim,
    table,
    tables: [own],
  } = await cluster(strong, 1);
  await table.put("k", 0);
  const calls: number[] = [];
  const kinds = {
    20: () => {
      throw new Error("mine");
    },
    30: () => KEEP,
    // It waits for an update ahead of it, which so must not wait for it.
    40: (value) => updates[39].then(() => value + 1),
    50: () => 1n,
  };
  const updates = upTo(200).map((n) =>
    own.update("k", (value) => calls.push(n) && (kinds[n] ? kinds[n](value) : value + 1), {
      merge: (all) => Math.max(...all),
    }),
  );
  const results = await sim.run(Promise.allSettled(updates));
  expect(calls).toEqual(upTo(200));
  expect(results[20]).toMatchObject({ reason: { message: "mine" } });
  expect(results[50]).toMatchObject({ reason: { code: "invalid" } });
  const items = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  expect(items.map(({ value }) => value)).toEqual(upTo(198).map((n) => (n < 29 ? n + 1 : n)));
  expect(new Set(items.map(({ version }) => version)).size).toBeLessThan(12);
  expect((await table.get("k")).value).toBe(197);
  expect(items.at(-1).version).not.toBe(items.at(-2).version);

  const { version } = items.at(-2);
  const late = table.put("k", -1, strong ? { ifVersion: version } : { after: version }).then(() => table.get("k"));
  await expect(late).rejects.toMatchObject({ code: strong ? "condition-failed" : "conflict" });
});

test("an update that shared a write in doubt is in doubt too, however long it has waited", async () => {
  const {
    sim,
    table,
    tables: [own],
  } = await cluster(true, 1);
  await table.put("k", 0);
  intercept(sim, { from: "client0", call: changeItemCall }, "drop");
  const outcomes = await sim.run(Promise.all(upTo(5).map(() => codeOf(own.update("k", (value) => value + 1)))), 60_000);
  expect(outcomes).toEqual(upTo(5).map(() => "outcome-unknown"));
});

test("on a table with a log, every update is a change of its own", async () => {
  const { sim, table } = await cluster(true, 0);
  await (await sim.client("admin2")).alterTable("t", { changes: "1h" });
  await table.put("k", 0);
  const own = (await sim.run(sim.connect("app", PEERS))).table("t");
  const items = await sim.run(Promise.all(upTo(10).map(() => own.update("k", (value) => value + 1))));
  expect(new Set(items.map(({ version }) => version)).size).toBe(10);
});

test("a function that shares a write runs in its own caller's async context", async () => {
  const { sim, tables } = await cluster(false, 1);
  const user = new AsyncLocalStorage();
  const sign = (n) => user.run(n, () => tables[0].update("k", (all = []) => [...all, user.getStore()], { merge }));
  expect((await sim.run(Promise.all(upTo(5).map(sign)))).at(-1).value).toEqual(upTo(5));
});

test("an update that is made after a group's read sees what was written in between", async () => {
  const { sim, table, tables } = await cluster(false, 1);
  const options = { merge: (all) => Math.max(...all) };
  const gate = { open: undefined };
  const leader = tables[0].update("k", () => new Promise((open) => Object.assign(gate, { open })), options);
  const early = tables[0].update("k", (value) => value + 1, options);
  await sim.until(() => gate.open !== undefined);
  await table.put("k", 100, { after: null });
  const late = tables[0].update("k", (value) => value + 1, options);
  gate.open(1);
  expect((await sim.run(Promise.all([leader, early, late]))).map(({ value }) => value)).toEqual([1, 2, 101]);
});

test("a waiting update keeps its own signal and its own ttl", async () => {
  const { sim, table, tables } = await cluster(true, 1);
  await table.put("k", 0);
  const controller = new AbortController();
  const add = (amount, options?) => tables[0].update("k", (value) => value + amount, options);
  const updates = [add(1), add(10, { signal: controller.signal }), add(100), add(1000, { ttl: "1h" })];
  controller.abort();
  const outcomes = await sim.run(Promise.allSettled(updates));
  expect(outcomes.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled", "fulfilled"]);
  expect(await table.get("k")).toMatchObject({ value: 1101, expiresAt: expect.any(Date) });
});

test("no update of a strong table is given the version of absence, which can come true again", async () => {
  const { sim, tables } = await cluster(true, 1);
  const items = await sim.run(Promise.all(upTo(3).map(() => tables[0].update("k", (value = 0) => value + 1))));
  const timeOf = ({ version }) => decodeVersion(version, sim.position("k", "t"), sim.map().cluster).floor.time;
  expect(items.map(timeOf)).not.toContain(0);
});
