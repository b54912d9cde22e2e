// The workload on a simulated cluster with no faults. Most tests make the client lie.
import { afterEach, expect, test, vi } from "vitest";
import { Table } from "../../../src/client/table.js";
import { PeerClocks } from "../../../src/tools/chaos/clocks.js";
import { describeViolation } from "../../../src/tools/chaos/history.js";
import { ItemCalls } from "../../../src/tools/chaos/item-calls.js";
import { judge } from "../../../src/tools/chaos/judge.js";
import { createWorkloadTables, TABLE_KINDS, type TableKind } from "../../../src/tools/chaos/tables.js";
import { Targets } from "../../../src/tools/chaos/targets.js";
import { Workload } from "../../../src/tools/chaos/workload.js";
import { simulate } from "../../sim/cluster.js";
import { SimProcess } from "../../sim/scheduler.js";

afterEach(() => void vi.restoreAllMocks());

async function run(tables: readonly TableKind[], operations: number, listingShare = 0, isEnough = (_) => true) {
  const peers = ["a", "b", "c"];
  const sim = await simulate({ seed: 1, peers });
  const db = await sim.run(sim.connect("app", peers));
  await sim.run(createWorkloadTables(db, tables));
  await sim.settle();
  const clock = new SimProcess(sim.scheduler, "callers");
  const workload = new Workload({ clock, random: sim.random, tables, pauseMs: 2, listingShare });
  for (let i = 0; i < 4; i++) workload.addCaller(db);
  const { history, epoch } = workload;
  await sim.until(() => history.length >= operations);
  await sim.poll(() => isEnough(history));
  await sim.run(workload.stop());
  await sim.run(workload.readBack(db));
  const clocks = new PeerClocks({ epoch, peers, changes: [], quorum: 2, errorMs: workload.clockErrorMs });
  return { history, problems: judge(history, clocks).map(describeViolation).join("\n") };
}

test("a sound cluster passes, with locks contended for, keys repeated and rows queried", async () => {
  const wanted = ["put patch", "put if", "delete if", "increment patch"].flatMap((way) => [
    `${way} ok`,
    `${way} condition-failed`,
  ]);
  const waysIn = (history) => history.map(({ action, outcome }) => `${action.type} ${action.via} ${outcome}`);
  const hasAll = (history) => new Set([...waysIn(history), ...wanted]).size === new Set(waysIn(history)).size;
  const { history, problems } = await run(TABLE_KINDS, 800, 0.01, hasAll);
  expect(problems).toBe("");
  const locks = history.filter(
    ({ action, cancelled }) => !cancelled && action.type === "put" && action.ttlMs && action.expect === null,
  );
  expect(new Set(locks.map(({ outcome }) => outcome))).toEqual(new Set(["ok", "condition-failed"]));
  const keys = history.flatMap(({ action }) => (action.type === "increment" && action.idempotencyKey) || []);
  expect(new Set(keys).size).toBeLessThan(keys.length);
  expect(waysIn(history)).toEqual(expect.arrayContaining(wanted));
  expect(history.some(({ listing, result }) => listing === "query" && result !== null)).toBe(true);
});

test.each([
  ["ignores its direction", { reverse: false }, /out of bounds or out of order/],
  ["ignores its upper bound", { to: undefined }, /out of bounds or out of order/],
  ["stops short", { limit: 1 }, /not linearizable in sorted-strong/],
])("a query that %s is caught", async (_, lie, sign) => {
  const { query } = Table.prototype;
  vi.spyOn(Table.prototype, "query").mockImplementation(function (key, options) {
    return query.call(this, key, { ...options, ...lie });
  });
  expect((await run(["sorted-strong"], 400)).problems).toMatch(sign);
});

test.each([
  [
    "an initialTtl that renews",
    "patch",
    ({ initialTtl, ...rest }) => (initialTtl ? { ...rest, ttl: initialTtl } : rest),
  ],
  ["a touch with another ttl", "touchItem", (options) => ({ ...options, ttl: "1h" })],
])("%s is caught", async (_, method, lie) => {
  const real = Table.prototype[method];
  const at = method === "patch" ? 2 : 1;
  const spy = vi.spyOn(Table.prototype, method).mockImplementation(function (...args) {
    return real.apply(this, args.with(at, lie(args[at])));
  });
  const hasWindows = (history) => history.filter(({ action }) => action.isInitial && action.via).length > 20;
  const { counterOf } = ItemCalls.prototype;
  vi.spyOn(ItemCalls.prototype, "counterOf").mockImplementation(function (caller, target) {
    return Object.assign(counterOf.call(this, caller, target), { isWindow: target.use === "quota" });
  });
  expect((await run(["strong"], 300, 0, hasWindows)).problems).toMatch(/in strong\/quota/);
  spy.mockRestore();
  expect((await run(["strong"], 300, 0, hasWindows)).problems).toBe("");
});

test.each(TABLE_KINDS)("no item of the %s table is used without end", (table) => {
  let draws = 0;
  const targets = new Targets(() => (++draws * 0.618) % 1);
  const uses = new Map<string, number>();
  for (let i = 0; i < 20_000; i++) {
    const { key, sort } = targets.draw(table);
    uses.set(`${key} ${sort}`, (uses.get(`${key} ${sort}`) ?? 0) + 1);
  }
  expect(Math.max(...uses.values())).toBeLessThan(600);
});
