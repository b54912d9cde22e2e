import * as v from "valibot";
import { expect, test } from "vitest";
import { KEEP, REMOVE } from "../../src/client/index.js";
import { decodeStrong } from "../../src/model/record.js";
import { commandCall } from "../../src/protocol/strong-items.js";
import { Sim, simulate } from "../sim/cluster.js";
import { codeOf, intercept, REPLY } from "../sim/frames.js";

async function story(seed: number) {
  const sim = await simulate({ seed, peers: ["a", "b", "c"] });
  const db = await sim.client("app");
  const table = await db.createTable("t", { strong: true });
  await sim.settle();
  const [first, second] = sim.owners("k", "t");
  const record = (name = first) => sim.parts(name).store.get(sim.position("k", "t")) as Buffer;
  return { sim, db, table, first, second, record, other: sim.via(second).table("t") };
}

test("patches, conditions, bounds and lifetimes", async () => {
  const { sim, db, table } = await story(1);
  await expect(table.patch("k", { add: { left: 1 } })).rejects.toMatchObject({ code: "not-found", key: "k" });
  const made = await table.patch("k", { add: { left: 1 } }, { upsert: true, initialTtl: "1h" });
  const sold = await table.patch(
    "k",
    { add: { left: -1 } },
    { if: { left: { gte: 1 } }, upsert: true, initialTtl: "9h" },
  );
  expect(sold).toEqual({ value: { left: 0 }, version: expect.any(String), expiresAt: made.expiresAt });
  const failure = { code: "condition-failed", version: sold.version };
  await expect(table.patch("k", { add: { left: -1 } }, { if: { left: { gte: 1 } } })).rejects.toMatchObject(failure);
  await expect(table.put("k", 1, { ifVersion: made.version })).rejects.toMatchObject(failure);
  await expect(table.patch("k", { set: { a: 1 }, append: { left: [1] } })).rejects.toThrow(
    /append at left.*not an array/,
  );
  await expect(table.patch("k", { add: { left: undefined, a: 1 } })).rejects.toThrow(/undefined for left/);
  expect(await codeOf(table.delete("k", { if: undefined }))).toBe("invalid");
  expect(await codeOf(table.increment("n", -1, { min: undefined }))).toBe("invalid");
  expect(await codeOf(db.put("k", 1, { if: { a: 1 } }))).toBe("invalid");
  expect(await table.get("k")).toEqual(sold);

  expect([await table.increment("hits", 1, { initialTtl: "1s" }), await table.touch("k", { ttl: "1s" })]).toEqual([
    1,
    true,
  ]);
  await sim.advance(600);
  expect(await table.increment("hits", 1, { initialTtl: "1s" })).toBe(2);
  await sim.advance(600);
  expect([await table.increment("hits", 1, { initialTtl: "1s" }), await table.touch("k", { ttl: "1s" })]).toEqual([
    1,
    false,
  ]);
});

test.each([true, false])("an update keeps or removes (strong: %s)", async (strong) => {
  const { db, table: strongTable } = await story(2);
  const [table, options] = strong ? [strongTable, {}] : [db, { merge: ([one]) => one }];
  await table.update("k", () => ({ n: 1 }), options);
  const item = await table.get("k");
  const mutateAndKeep = (value) => {
    value.n++;
    return KEEP;
  };
  expect(await table.update("k", mutateAndKeep, options)).toEqual(item);
  expect(await table.update("k", () => REMOVE, options)).toBeUndefined();
  expect([await table.get("k"), await table.update("k", () => KEEP, options)]).toEqual([undefined, undefined]);
});

test("the calls take a schema, a codec, a signal and a timeout", async () => {
  const { sim, db, table, first, second } = await story(3);
  const typed = db.table("t", { schema: v.object({ n: v.number(), tags: v.optional(v.array(v.string()), []) }) });
  expect((await typed.update("k", () => ({ n: 1 }))).value).toEqual({ n: 1, tags: [] });
  expect(await codeOf(typed.update("k", () => ({ n: "two" })))).toBe("invalid");
  expect((await typed.patch("k", { remove: ["tags"] })).value).toEqual({ n: 1, tags: [] });
  await expect(typed.patch("k", { set: { n: "two" } })).rejects.toMatchObject({ name: "SchemaError", key: "k" });
  expect(await codeOf(typed.patch("new", { set: { m: 1 } }, { upsert: true }))).toBe("invalid");
  expect(await codeOf(typed.patch("k", { remove: ["n"] }, { if: { n: 2 } }))).toBe("condition-failed");
  expect([(await table.get("k")).value, await table.get("new")]).toEqual([{ n: 1 }, undefined]);
  await expect(typed.patch("k", { remove: ["n"] }, { idempotencyKey: "unchecked" })).rejects.toMatchObject({
    code: "outcome-unknown",
    message: expect.stringMatching(/took effect/),
  });

  const codec = { stringify: (set) => [...set].join(), parse: (text) => new Set(text.split(",")) };
  const coded = db.table("t", { codec });
  await coded.put("set", new Set("a"));
  expect((await coded.update("set", (set) => set.add("b"))).value).toEqual(new Set("ab"));
  await expect(coded.patch("set", { set: { a: 1 } })).rejects.toThrow(/codec/);
  await expect(coded.delete("set", { if: { a: { ne: 1 } } })).rejects.toThrow(/codec/);

  await expect(table.touch("k", { ttl: "1h", signal: AbortSignal.abort("no") })).rejects.toBe("no");
  for (const name of [first, second]) sim.machine(name).process.freeze();
  expect(await codeOf(table.patch("k", { add: { n: 1 } }, { timeout: "50ms" }))).toBe("outcome-unknown");
});

test("a retry gets the value that it first returned, from a new owner and after later writes", async () => {
  const { sim, table, first, other } = await story(4);
  await table.put("k", { n: 0, note: "first" });
  await other.get("k");
  const app = await sim.run(sim.connect("app", [first]));
  await sim.run(app.table("t").get("k"));
  const retries = intercept(sim, { from: "app", call: commandCall, when: ({ to }) => to !== first }, { delayMs: 300 });
  intercept(sim, { from: first, to: "app" }, "drop");
  const patched = app.table("t").patch("k", { add: { n: 1 } });
  await sim.advance(100);
  expect((await other.patch("k", { add: { n: 10 } })).value).toEqual({ n: 11, note: "first" });
  await other.put("k", "something else");
  sim.crash(first);
  expect((await sim.run(patched)).value).toEqual({ n: 1, note: "first" });
  expect(retries.hits.length).toBeGreaterThan(0);
  expect((await other.get("k")).value).toBe("something else");
});

test("returned values take little room, never more than their limit, and a repeat past it is not applied again", async () => {
  const { table, record } = await story(5);
  await table.put("k", { n: 0, text: "x".repeat(200_000) });
  const count = (id: number) => table.patch("k", { add: { n: 1 } }, { idempotencyKey: `key ${id}` });
  for (let id = 1; id <= 10; id++) await count(id);
  expect(record().length).toBeLessThan(202_000);
  expect((await count(1)).value.n).toBe(1);
  await table.patch("k", { set: { text: "y".repeat(200_000) } });
  expect((await count(1)).value).toEqual({ n: 1, text: "x".repeat(200_000) });
  const fill = (letter: string) =>
    table.patch("k", { set: { text: letter.repeat(200_000) } }, { idempotencyKey: letter });
  for (const letter of "abcdef") await fill(letter);
  expect(record().length).toBeLessThan(202_000 + 2 ** 20);
  expect((await fill("a")).value).toEqual({ n: 10, text: "a".repeat(200_000) });
  await expect(count(1)).rejects.toMatchObject({
    code: "outcome-unknown",
    message: expect.stringMatching(/took effect/),
  });
  expect((await table.get("k")).value.n).toBe(10);
});

test.each([
  ["near each other", { a: 1, b: 1 }],
  ["far apart", { a: 1, z: 1 }],
])("a crowd's patches get their own results though the answers are lost, with fields %s", async (_, add) => {
  const { sim, table, first } = await story(6);
  await table.put("k", { a: 0, b: 0, text: "x".repeat(100_000), z: 0 });
  const app = (await sim.run(sim.connect("crowd", [first]))).table("t");
  await sim.run(app.get("k"));
  intercept(sim, { from: first, to: "crowd", call: REPLY, times: 1 }, "reset");
  const patch = () =>
    app.patch("k", { add }).then(
      ({ value }) => value.a,
      ({ code }) => code,
    );
  const results = await sim.run(Promise.all(Array.from({ length: 30 }, patch)));
  expect(results).toEqual(results.map((_, at) => at + 1));
  expect((await table.get("k")).value.a).toBe(30);
});

test("a repeat gets its value after the receipts between it and the item have gone", async () => {
  const { table, other } = await story(9);
  const keyed = (id: number) => table.patch("k", { add: { [`n${id}`]: 1 } }, { idempotencyKey: `${id}`, upsert: true });
  const firsts = [];
  for (let id = 0; id < 12; id++) {
    firsts.push(await keyed(id));
    await other.patch("k", { set: { [`pad${id % 3}`]: `${id}`.repeat(50) }, remove: [`n${id - 2}`] });
    if (id === 6) await other.delete("k");
  }
  for (const [id, first] of firsts.entries()) expect(await keyed(id)).toEqual(first);
});

test("an earlier value leaves the record of an item that is never written again, also after a restart", async () => {
  const { sim, table, other, record } = await story(7);
  await table.patch("k", { set: { secret: "hunter2" } }, { upsert: true });
  const { version } = await other.patch("k", { remove: ["secret"] });
  expect(record().includes("hunter2")).toBe(true);
  for (const name of sim.running()) sim.restart(name);
  await sim.settle();
  await sim.poll(() => sim.running().every((name) => !record(name).includes("hunter2")), 200_000);
  expect(decodeStrong(record(), "read").state.receipts).toEqual([]);
  expect(await table.get("k")).toMatchObject({ value: {}, version });
});

test("until every peer is upgraded, the new commands are refused and the old ones work", async () => {
  const sim = new Sim({ seed: 8, peers: [] });
  sim.levels.set("a", 1);
  await sim.run(sim.add("a").started);
  await sim.run(sim.add("b").started);
  await sim.settle();
  const db = await sim.client("app");
  const table = await db.createTable("t", { strong: true });
  expect(await table.increment("k")).toBe(1);
  await expect(table.increment("k", 1, { max: 5 })).rejects.toThrow(/feature level 2/);
  await expect(table.put("k", 2, { if: { a: 1 } })).rejects.toMatchObject({ code: "invalid", table: "t", key: "k" });
  await expect(db.lock("nightly")).rejects.toThrow(/feature level 2/);
});
