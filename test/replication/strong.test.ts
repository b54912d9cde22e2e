import { expect, test } from "vitest";
import { Reader } from "../../src/base/bytes.js";
import { HINT_SPAN } from "../../src/model/key-space.js";
import { decodeStrong } from "../../src/model/record.js";
import { changeItemCall } from "../../src/protocol/strong-items.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { rangeAt, tableNamed } from "../../src/ring/cluster-map.js";
import { tableSpan } from "../../src/ring/position.js";
import { simulate } from "../sim/cluster.js";
import { bodiesOf, codeOf, intercept, REPLY, withoutRepair } from "../sim/frames.js";

const THREE = ["a", "b", "c"];
const YEAR = 365 * 86_400_000;

/** A strong table, and the replicas of its key "k" in order of preference. */
async function story(seed: number, peers = THREE) {
  const sim = await simulate({ seed, peers });
  const table = await (await sim.client("app")).createTable<unknown>("t", { strong: true });
  await sim.settle();
  const [first, second, third] = sim.owners("k", "t");
  const at = (name: string) => sim.via(name).table("t");
  const held = (name: string) => decodeStrong(sim.parts(name).store.get(sim.position("k", "t")) as Buffer, "read");
  const step = (name: string) => ({
    call: fencedCall,
    when: (frame) =>
      bodiesOf(frame, fencedCall).some((body) => fencedCall.request.read(new Reader(body)).step === name),
  });
  const range = () => rangeAt(tableNamed(sim.map(), "t"), sim.position("k", "t"));
  return { sim, table, first, second, third, at, held, step, range };
}

test("conditions, increments and updates", async () => {
  const { table } = await story(1, ["a", "b", "c", "d", "e"]);
  const { version } = await table.put("k", "one", { ifAbsent: true });
  expect(await codeOf(table.put("k", "two", { ifAbsent: true }))).toBe("condition-failed");
  expect(await table.get("k")).toEqual({ value: "one", version, expiresAt: undefined });
  const next = await table.put("k", "two", { ifVersion: version });
  expect(await codeOf(table.delete("k", { ifVersion: version }))).toBe("condition-failed");
  await table.delete("k", { ifVersion: next.version });
  expect(await table.get("k")).toBeUndefined();
  expect(await table.increment("k")).toBe(1);
  expect(await table.increment("k", Number.MAX_SAFE_INTEGER - 1)).toBe(Number.MAX_SAFE_INTEGER);
  await expect(table.increment("k")).rejects.toMatchObject({
    code: "invalid",
    message: expect.stringMatching(/2\^53/),
  });
  await table.put("text", "5");
  expect(await codeOf(table.increment("text"))).toBe("invalid");
  await Promise.all(Array.from({ length: 20 }, (_, i) => table.update<number[]>("list", (list = []) => [...list, i])));
  expect((await table.get("list"))?.value).toHaveLength(20);
});

test("an option for the other kind of table is refused, and nothing is written", async () => {
  const { sim, table } = await story(2);
  const quorum = sim.via("a");
  await expect(quorum.put("k", 1, { ifAbsent: true })).rejects.toThrow(/--strong/);
  await expect(quorum.increment("k")).rejects.toThrow(/--strong/);
  for (const options of [{ after: null }, { w: 1 }, { sloppy: true }, { ifVersion: undefined }, { ifVersion: "" }]) {
    expect(await codeOf(table.put("k", 1, options))).toBe("invalid");
  }
  expect([await table.get("k"), await quorum.get("k")]).toEqual([undefined, undefined]);
});

test.each(["increment", "update"])(
  "an idle client's %s finds that a quorum table was remade as strong",
  async (method) => {
    const { sim } = await story(25);
    const db = sim.via("a");
    await db.createTable("remade");
    await sim.settle();
    const idle = (await sim.client("idle")).table<number>("remade");
    const count = () => (method === "update" ? idle.update("k", (n = 0) => n + 1) : idle.increment("k"));
    expect(await codeOf(count())).toBe("invalid");
    await db.dropTable("remade");
    await db.createTable("remade", { strong: true });
    await sim.settle();
    await count();
    expect((await idle.get("k"))?.value).toBe(1);
  },
);

test("put sets or clears the expiry, and increment and update keep it", async () => {
  const { sim, table } = await story(3);
  await table.put("k", 1, { ttl: "10s" });
  const { expiresAt } = (await table.get("k")) ?? {};
  await table.increment("k");
  expect(await table.update<number>("k", (n = 0) => n + 1)).toMatchObject({ value: 3, expiresAt });
  await table.put("kept", 1, { ttl: "10s" });
  await table.put("kept", 2);
  await sim.advance(11_000);
  expect([await table.get("k"), (await table.get("kept"))?.value]).toEqual([undefined, 2]);
});

test("an idempotency key gets the first result, from any client, and refuses a different request", async () => {
  const { table, at, second } = await story(4);
  expect(await table.increment("k", 5, { idempotencyKey: "order 1" })).toBe(5);
  await table.increment("k");
  expect(await at(second).increment("k", 5, { idempotencyKey: "order 1" })).toBe(5);
  expect(await codeOf(table.increment("k", 6, { idempotencyKey: "order 1" }))).toBe("invalid");
  expect((await table.get("k"))?.value).toBe(6);
});

test("operations waiting on one key share a round, and the record keeps only the receipts still awaited", async () => {
  const { sim, table, first, second, held, step } = await story(5);
  const rounds = intercept(sim, { from: first, to: second, ...step("store") }, "deliver");
  const numbers = await Promise.all(Array.from({ length: 500 }, () => table.increment("k")));
  expect(numbers).toEqual(numbers.map((_, i) => i + 1));
  expect(rounds.hits.length).toBeLessThan(5);
  await table.increment("k");
  await sim.advance(10);
  expect(held(first).state.receipts).toHaveLength(1);
});

test("sixteen callers get every number once while each peer in turn is killed, frozen and replaced by a move", async () => {
  const { sim } = await story(6);
  const numbers: number[] = [];
  let isOver = false;
  const call = async (caller: number) => {
    const table = (await sim.connect(`caller${caller}`, THREE)).table("t");
    while (!isOver) {
      numbers.push(await table.increment("k"));
      await new Promise<void>((resolve) => sim.scheduler.after(100 * sim.random(), resolve));
    }
  };
  const callers = Promise.all(Array.from({ length: 16 }, (_, i) => call(i)));
  await sim.advance(200);
  for (const name of THREE) {
    sim.crash(name);
    await sim.advance(500);
    sim.restart(name);
    await sim.settle();
    sim.machine(name).process.freeze();
    await sim.advance(1500);
    sim.machine(name).process.thaw();
    await sim.settle();
  }
  await sim.run(Promise.all([sim.add("d").started, sim.add("e", { join: ["a:7100"] }).started]));
  await sim.settle();
  isOver = true;
  await sim.run(callers);
  expect(numbers.toSorted((a, b) => a - b)).toEqual(numbers.map((_, i) => i + 1));
  expect((await sim.via("a").table("t").get("k"))?.value).toBe(numbers.length);
});

test.each([
  ["crash", 250],
  ["freeze", 1000],
])("writes resume soon after an owner's %s", async (fault, limitMs) => {
  const { sim, table, first } = await story(7);
  await table.increment("k");
  if (fault === "crash") sim.crash(first);
  else sim.machine(first).process.freeze();
  const start = sim.scheduler.time;
  expect(await table.increment("k")).toBe(2);
  expect(sim.scheduler.time - start).toBeLessThan(limitMs);
});

test.each([0, YEAR, -YEAR])(
  "an old owner that is cut off takes no write and serves no read, at skew %i",
  async (skew) => {
    const { sim, first, second, third, at } = await story(8);
    await at(first).put("k", "old");
    sim.machine(first).process.skewMs = skew;
    sim.network.partition([first], [second, third]);
    await at(second).put("k", "new");
    const results = await Promise.all([codeOf(at(first).get("k")), codeOf(at(first).put("k", "usurped"))]);
    expect(results[0]).toBe("unavailable");
    expect(results[1]).toMatch(/unavailable|outcome-unknown/);
    await at(second).put("k", "newer");
    sim.network.heal();
    await sim.settle();
    expect((await at(first).get("k"))?.value).toBe("newer");
  },
);

test("an old owner that thaws reads what was written meanwhile, and judges conditions by it", async () => {
  for (const request of ["get", "condition"]) {
    const { sim, first, second, at, step } = await story(9);
    withoutRepair(sim);
    const { version } = await at(first).put("k", "old");
    const unheard = intercept(sim, { from: second, to: first, channel: "data" }, "drop");
    intercept(sim, { to: first, ...step("store") }, "drop");
    await at(second).put("k", "new");
    unheard.lift();
    if (request === "get") expect((await at(first).get("k"))?.value).toBe("new");
    else expect(await codeOf(at(first).put("k", "usurped", { ifVersion: version }))).toMatch(/condition-failed/);
    expect((await at(second).get("k"))?.value).toBe("new");
  }
});

test("a read never rests on a confirmation that was sent before it arrived", async () => {
  const { sim, first, second, at } = await story(10);
  withoutRepair(sim);
  const other = Array.from({ length: 99 }, (_, i) => `k${i}`).find(
    (key) =>
      rangeAt(tableNamed(sim.map(), "t"), sim.position(key, "t")) ===
      rangeAt(tableNamed(sim.map(), "t"), sim.position("k", "t")),
  ) as string;
  await at(first).put("k", "old");
  await at(first).put(other, "x");
  await sim.advance(10);
  intercept(sim, { to: first, channel: "data", call: REPLY }, { delayMs: 1500 });
  intercept(
    sim,
    { from: second, to: first, channel: "data", when: (frame) => bodiesOf(frame, REPLY).length === 0 },
    "drop",
  );
  const early = at(first).get(other);
  await sim.advance(5);
  await at(second).put("k", "new");
  const late = await at(first)
    .get("k")
    .catch(() => ({ value: "no answer" }));
  expect(["new", "no answer"]).toContain(late?.value);
  await early;
});

test("every acknowledged increment outlives a power cut of all peers", async () => {
  const { sim, table } = await story(26);
  for (const name of THREE) sim.machine(name).disk.latencyMs = () => 10;
  for (let i = 0; i < 3; i++) await table.increment("k");
  for (const name of THREE) sim.crash(name);
  for (const name of THREE) sim.restart(name);
  await sim.settle();
  expect((await table.get("k"))?.value).toBe(3);
});

test("a ballot is granted only above the promise, which outlives a crash, and each boot claims afresh", async () => {
  const { sim, table, first, second, held, range } = await story(11);
  await table.put("k", 1);
  await sim.advance(10);
  const { ballot } = held(first);
  for (const name of THREE) sim.restart(name);
  await sim.settle();
  const claim = { position: range().start, generation: ballot.generation, step: "claim", ballot, digest: 0 };
  const reply = await sim.run(sim.parts(first).links.ask(sim.id(second), fencedCall, claim));
  expect(reply.outrankedBy).toBe(ballot.counter);
  await table.put("k", 2);
  await sim.advance(10);
  expect(held(first).ballot.counter).toBeGreaterThan(ballot.counter);
});

test("an old owner keeps its promise to its successor, though the map has changed since its own claim", async () => {
  const { sim, first, second, third, at } = await story(22);
  await at(first).increment("k");
  await sim.via(first).createTable("unrelated");
  await sim.settle();
  withoutRepair(sim);
  // The successor's majority is itself and the old owner, so the third replica knows only the old ballot.
  intercept(sim, { from: second, to: first, call: changeItemCall }, "drop");
  intercept(sim, { from: second, to: third, call: fencedCall }, "drop");
  expect(await at(second).increment("k")).toBe(2);
  intercept(sim, { from: first, to: second, call: fencedCall }, { delayMs: 20 });
  expect(await at(first).increment("k")).toBe(3);
  expect((await at(first).get("k"))?.value).toBe(3);
});

test("a value that was reported stays, though a higher stamp that was never chosen sits on another replica", async () => {
  const { sim, first, second, third, at, step } = await story(12);
  withoutRepair(sim);
  const { version } = await at(first).put("k", "chosen");
  await sim.advance(10);
  const lost = intercept(sim, { from: first, ...step("store") }, "drop");
  const impatient = await sim.client("impatient", [first], { direct: false, timeout: "1ms" });
  expect(await codeOf(impatient.table("t").put("k", "never chosen"))).toBe("outcome-unknown");
  sim.crash(first);
  lost.lift();
  expect(await at(second).get("k")).toMatchObject({ value: "chosen", version });
  sim.crash(second);
  sim.restart(first);
  await sim.settle();
  expect(await at(third).get("k")).toMatchObject({ value: "chosen", version });
});

test("a record that every replica holds is read without being issued again", async () => {
  const { sim, table, first, step } = await story(13);
  await table.put("k", "everywhere");
  await sim.advance(10);
  await sim.run(sim.restart(first).started);
  await sim.settle();
  const stores = intercept(sim, step("store"), "deliver");
  expect([(await table.get("k"))?.value, await table.get("absent")]).toEqual(["everywhere", undefined]);
  expect(stores.hits).toEqual([]);
});

test("a write that failed is not served from the owner's own copy as if it were committed", async () => {
  const { sim, first, second, at, step } = await story(14);
  withoutRepair(sim);
  await at(first).put("k", "old");
  const lost = intercept(sim, { from: first, ...step("store"), times: 2 }, "drop");
  const impatient = await sim.client("impatient", [first], { direct: false, timeout: "1ms" });
  await codeOf(impatient.table("t").put("k", "perhaps"));
  await sim.advance(4000);
  lost.lift();
  const seen = (await at(first).get("k"))?.value;
  sim.crash(first);
  expect((await at(second).get("k"))?.value).toBe(seen);
});

test("a retry after a lost reply and a takeover has one effect and gets the first result", async () => {
  const { sim, table, first, second, at } = await story(15);
  await table.increment("k");
  const lost = intercept(sim, { from: first, to: "app" }, "drop");
  const retried = table.increment("k", 10);
  await sim.until(() => lost.hits.length > 0);
  expect(await at(second).increment("k", 100)).toBe(111);
  sim.crash(first);
  expect(await retried).toBe(11);
  expect((await table.get("k"))?.value).toBe(111);
});

test("a retry with an idempotency key has one effect, though the key has lapsed by the next owner's clock", async () => {
  const { sim, table, first, second } = await story(23);
  await table.increment("k");
  sim.machine(second).process.skewMs = YEAR;
  const lost = intercept(sim, { from: first, to: "app" }, "drop");
  const retried = table.increment("k", 10, { idempotencyKey: "order 1" });
  await sim.until(() => lost.hits.length > 0);
  sim.crash(first);
  expect(await retried).toBe(11);
  expect((await table.get("k"))?.value).toBe(11);
});

test("a write that was forwarded to a silent owner stays in doubt when the takeover fails", async () => {
  const { sim, first, second, third, at } = await story(24);
  await at(second).increment("k");
  sim.crash(third);
  sim.machine(first).process.freeze();
  expect(await codeOf(at(second).increment("k"))).toBe("outcome-unknown");
});

test("a failed condition is committed, so the delayed first attempt cannot succeed later", async () => {
  const { sim, table, first, second, at } = await story(16);
  await table.put("k", "taken");
  intercept(sim, { from: "app", to: first, call: changeItemCall, times: 1 }, { delayMs: 2000 });
  expect(await codeOf(table.put("k", "late", { ifAbsent: true }))).toBe("condition-failed");
  await at(second).delete("k");
  await sim.advance(3000);
  expect(await at(second).get("k")).toBeUndefined();
});

test.each([
  ["settled by its caller", 0],
  ["forgotten with age", 70_000],
])("a duplicate whose receipt was %s is refused", async (_, delayMs) => {
  const { sim, table, first, second, at } = await story(17);
  const sent = intercept(sim, { from: "app", call: changeItemCall, times: 1 }, "deliver");
  await table.increment("k");
  await sim.advance(delayMs);
  await (delayMs ? at(second) : table).increment("k");
  const duplicate = changeItemCall.request.read(new Reader(bodiesOf(sent.hits[0], changeItemCall)[0]));
  const reply = await sim.run(sim.parts(second).links.ask(sim.id(first), changeItemCall, duplicate));
  expect(reply.outcome).toBe("forgotten");
  expect((await table.get("k"))?.value).toBe(2);
});

test("an operation below what was forgotten is stamped again, unless an attempt is in doubt", async () => {
  const { sim, table, first, second, at } = await story(18);
  await table.increment("k");
  const slow = async (name: string) => (await sim.client(name, THREE, {}, -YEAR)).table("t");
  await sim.advance(70_000);
  await at(second).increment("k");
  expect(await (await slow("certain")).increment("k")).toBe(3);
  const doubtful = await slow("doubtful");
  await sim.advance(10);
  intercept(sim, { from: "doubtful", to: first, call: changeItemCall, times: 1 }, "reset");
  expect(await codeOf(doubtful.increment("k"))).toBe("outcome-unknown");
});

test("an expiry is committed before it is reported, so a slower clock cannot take it back", async () => {
  const { sim, table, first, second, third } = await story(19);
  await table.put("k", "brief", { ttl: "1s" });
  await sim.advance(1100);
  expect(await table.get("k")).toBeUndefined();
  sim.crash(first);
  for (const name of [second, third]) sim.machine(name).process.skewMs = -60_000;
  expect(await table.get("k")).toBeUndefined();
});

test("an owner whose clock runs ten years fast erases nothing", async () => {
  const { sim, table, first } = await story(20);
  await table.put("k", 1, { ttl: "1h" });
  sim.machine(first).process.skewMs = 10 * YEAR;
  expect(await table.increment("k")).toBe(2);
  await sim.advance(60_000);
  sim.machine(first).process.skewMs = 0;
  expect((await table.get("k"))?.value).toBe(2);
});

test("without a majority, requests fail promptly as unavailable, and did not happen", async () => {
  const { sim, table, second, third } = await story(21);
  await table.put("k", 1);
  sim.crash(second);
  sim.crash(third);
  await sim.advance(100);
  const start = sim.scheduler.time;
  const codes = await Promise.all([table.get("k"), table.put("k", 5), table.increment("k")].map(codeOf));
  expect(codes).toEqual(["unavailable", "unavailable", "unavailable"]);
  expect(sim.scheduler.time - start).toBeLessThan(2500);
  sim.restart(second);
  await sim.settle();
  expect((await table.get("k"))?.value).toBe(1);
});

test("reads of absent keys store nothing, also with a replica down", async () => {
  const { sim, table, first, second, third } = await story(30);
  sim.crash(third);
  for (let key = 0; key < 300; key++) expect(await table.get(`absent${key}`)).toBeUndefined();
  await sim.advance(100);
  for (const name of [first, second]) {
    const { store } = sim.parts(name);
    expect([store.totals(tableSpan(tableNamed(sim.map(), "t").id)).count, store.totals(HINT_SPAN).count]).toEqual([
      0, 0,
    ]);
  }
});

test("a write in doubt that surfaces after a read of absence has one effect, and then stays", async () => {
  const { sim, at, first, second, third, step } = await story(31);
  withoutRepair(sim);
  await at(first).get("k");
  const stores = intercept(sim, { from: first, ...step("store") }, "drop");
  expect(await codeOf(at(first).increment("k"))).toBe("outcome-unknown");
  sim.crash(first);
  stores.lift();
  expect(await at(second).get("k")).toBeUndefined();
  await sim.run(sim.restart(first).started);
  await sim.settle();
  expect((await at(first).get("k"))?.value).toBe(1);
  sim.crash(first);
  expect(await at(third).increment("k")).toBe(2);
});

test("promises go with their ranges", async () => {
  const { sim } = await story(32);
  const db = await sim.client("admin");
  const promises = () =>
    sim.running().map((name) => sim.parts(name).store.totals({ start: "\xfe", end: "\xff" }).count);
  const used = async (name: string) => {
    const table = await db.createTable(name, { strong: true });
    await sim.run(table.scan().toArray());
    await sim.advance(100);
  };
  await used("t");
  const before = promises();
  expect(Math.min(...before)).toBeGreaterThan(0);
  for (let round = 0; round < 3; round++) {
    await used("brief");
    await db.dropTable("brief");
  }
  await sim.poll(() => promises().join() === before.join(), 5000);
});

test("an owner that has stopped learning keys one by one has every write that it had missed", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  const table = await (await sim.client("app")).createTable("t", { strong: true, partitioning: "fixed", ranges: 1 });
  await sim.settle();
  const [first, second] = sim.owners("k", "t");
  await table.increment("k", 41);
  await sim.advance(100);
  sim.parts(second).store.drop(sim.position("k", "t"));
  sim.crash(first);
  for (let at = 0; at < 20; at++) await table.put(`other${at}`, at);
  await sim.advance(500);
  const isLearning = (body) => fencedCall.request.read(new Reader(body)).step === "learn";
  const learning = intercept(
    sim,
    { call: fencedCall, when: (frame) => bodiesOf(frame, fencedCall).some(isLearning) },
    "deliver",
  );
  expect(await table.increment("k")).toBe(42);
  expect(await table.get("absent")).toBeUndefined();
  expect(learning.hits).toEqual([]);
});
