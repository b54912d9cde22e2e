import { expect, test } from "vitest";
import { ConflictError } from "../../src/client/index.js";
import { decodeSet } from "../../src/model/record.js";
import { putCall } from "../../src/protocol/items.js";
import { putsCall, replicaWritesCall } from "../../src/protocol/write-batches.js";
import { simulate } from "../sim/cluster.js";
import { codeOf, intercept, REPLY, withoutRepair } from "../sim/frames.js";

const FIVE = ["a", "b", "c", "d", "e"];
const THREE = ["a", "b", "c"];
const HOUR = 3_600_000;
const union = (lists: string[][]) => [...new Set(lists.flat())];

/** All of a key's values, sorted. */
async function valuesOf(db, key: string) {
  const item = await db.get(key).catch((error) => (error instanceof ConflictError ? error : Promise.reject(error)));
  return item ? (item.values ?? [item.value]).toSorted() : [];
}

test("concurrent writes all survive, until a write after the conflict's version replaces them", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  const { version } = await sim.via("a").put("k", "base");
  await sim.via("a").put("k", "left", { after: version });
  await sim.via("b").put("k", "right", { after: version });
  await sim.via("c").delete("k", { after: version });
  const conflict = await sim
    .via("c")
    .get("k")
    .catch((error) => error);
  expect(conflict).toBeInstanceOf(ConflictError);
  expect(conflict.values.toSorted()).toEqual(["left", "right"]);
  await sim.via("c").put("k", "both", { after: conflict.version });
  expect(await valuesOf(sim.via("a"), "k")).toEqual(["both"]);
});

test("five callers append to one list through a partition, and every acknowledged element is there", async () => {
  const sim = await simulate({ seed: 2, peers: FIVE });
  const acknowledged: string[] = [];
  const append = async (name: string) => {
    const db = await sim.connect(name, [name], { direct: false, timeout: "1s", retryFor: "200ms" });
    for (let i = 0; i < 40; i++) {
      const updated = db.update<string[]>("list", (list = []) => [...list, `${name}${i}`], { merge: union });
      if ((await codeOf(updated)) === "no error") acknowledged.push(`${name}${i}`);
      await new Promise<void>((resolve) => sim.scheduler.after(100 * sim.random(), resolve));
    }
  };
  const callers = Promise.all(FIVE.map(append));
  await sim.advance(300);
  const [cutOff] = sim.owners("list");
  sim.network.partition(
    [cutOff],
    FIVE.filter((name) => name !== cutOff),
  );
  await sim.advance(4000);
  sim.network.heal();
  await sim.run(callers);
  await sim.settle();
  expect(acknowledged.length).toBeGreaterThan(150);
  expect((await sim.via("a").get("list", { merge: union }))?.value).toEqual(expect.arrayContaining(acknowledged));
});

test.each([
  ["one coordinator", ["a", "a"]],
  ["two coordinators", ["a", "b"]],
])("two callers alternating 1,000 writes through %s leave two conflicts and short versions", async (_, vias) => {
  const sim = await simulate({ seed: 3, peers: THREE });
  const versions: (string | null)[] = [null, null];
  for (let i = 0; i < 1000; i++) {
    versions[i % 2] = (await sim.via(vias[i % 2]).put("k", `v${i}`, { after: versions[i % 2] })).version;
  }
  expect(await valuesOf(sim.via("c"), "k")).toEqual(["v998", "v999"]);
  expect(versions[0]?.length).toBeLessThan(100);
  expect(sim.parts("c").store.get(sim.position("k"))?.length).toBeLessThan(300);
});

test("the version that a put returns does not cover a sibling that its writer never saw", async () => {
  const sim = await simulate({ seed: 16, peers: THREE });
  await sim.via("a").put("k", "unseen", { after: null });
  const { version } = await sim.via("a").put("k", "mine", { after: null });
  await sim.via("a").put("k", "mine again", { after: version });
  expect(await valuesOf(sim.via("b"), "k")).toEqual(["mine again", "unseen"]);
});

test("the 101st conflict is refused, and a resolving write is always taken", async () => {
  const sim = await simulate({ seed: 4, peers: THREE });
  for (let i = 0; i < 100; i++) await sim.via("a").put("k", `v${i}`, { after: null });
  expect(await codeOf(sim.via("a").put("k", "one more", { after: null }))).toBe("too-large");
  await sim.via("b").update("k", () => "resolved", { merge: ([first]) => first });
  expect(await valuesOf(sim.via("c"), "k")).toEqual(["resolved"]);
});

test("the later write wins over those of a peer and a client that run an hour fast", async () => {
  const sim = await simulate({ seed: 5, peers: THREE });
  sim.machine("a").process.skewMs = HOUR;
  const fast = await sim.client("fast", ["a"], { direct: false }, HOUR);
  const cases = {
    overwrite: (db) => db.put("overwrite", "later"),
    after: (db) => db.put("after", "later", { after: null }),
    delete: (db) => db.delete("delete"),
  };
  for (const [key, write] of Object.entries(cases)) {
    await fast.put(key, "early");
    await write(await sim.client(`slow ${key}`, ["b"], { direct: false }));
  }
  expect(await valuesOf(fast, "overwrite")).toEqual(["later"]);
  expect(await valuesOf(fast, "after")).toEqual(["early", "later"]);
  expect(await valuesOf(fast, "delete")).toEqual([]);
});

test("a raise waits for a whole quorum, since the coordinator may be the replica that missed the later stamp", async () => {
  const sim = await simulate({ seed: 6, peers: THREE, settings: { hintLimitBytes: 0 } });
  withoutRepair(sim);
  await (await sim.client("fast", ["a"], { direct: false }, HOUR)).put("k", "first", { w: 3 });
  const missed = intercept(sim, { to: "b", call: replicaWritesCall }, "drop");
  await (await sim.client("faster", ["a"], { direct: false }, 2 * HOUR)).put("k", "second");
  missed.lift();
  await sim.via("b").put("k", "third");
  expect((await sim.via("c").get("k", { r: 3 }))?.value).toBe("third");
});

test("a write is raised once, however often it is overtaken", async () => {
  const sim = await simulate({ seed: 7, peers: THREE });
  const fast = await sim.client("fast", ["b"], { direct: false }, HOUR);
  const faster = await sim.client("faster", ["b"], { direct: false }, 2 * HOUR);
  const slow = await sim.client("slow", ["a"], { direct: false });
  await fast.put("k", "first", { w: 3 });
  const attempts = intercept(sim, { from: "slow", call: putCall }, { delayMs: 50 });
  const put = slow.put("k", "slow");
  await sim.until(() => attempts.hits.length === 2);
  await faster.put("k", "concurrent", { w: 3 });
  await put;
  expect(attempts.hits).toHaveLength(2);
});

test("a write after a version is not raised over a sibling", async () => {
  const sim = await simulate({ seed: 8, peers: THREE });
  await (await sim.client("fast", THREE, {}, HOUR)).put("k", "sibling", { after: null, w: 3 });
  const slow = await sim.client("slow");
  const attempts = intercept(sim, { from: "slow", call: putCall }, "deliver");
  await slow.put("k", "mine", { after: null });
  expect(attempts.hits).toHaveLength(1);
  expect(await valuesOf(slow, "k")).toEqual(["mine", "sibling"]);
});

test("a raised write replaces its own first attempt, even where the floor has not reached", async () => {
  const sim = await simulate({ seed: 9, peers: THREE, settings: { hintLimitBytes: 0 } });
  withoutRepair(sim);
  const kept = intercept(sim, { from: "c", call: replicaWritesCall }, "drop");
  await (await sim.client("fast", ["c"], { direct: false }, HOUR)).put("k", "floor", { w: 1 });
  await sim.advance(5);
  kept.lift();
  await sim.via("a").put("k", "mine", { after: null, w: 3 });
  expect(await valuesOf(sim.via("a"), "k")).toContain("mine");
  const { versions } = decodeSet(sim.parts("b").store.get(sim.position("k")) as Buffer);
  expect(versions.filter(({ content }) => content.bytes.toString() === "mine")).toHaveLength(1);
});

test("a write through a peer whose directory was put back to an older copy survives", async () => {
  const sim = await simulate({ seed: 10, peers: THREE });
  await sim.via("a").put("k", "one", { after: null, w: 3 });
  const copy = sim.machine("a").disk.clone();
  for (const value of ["two", "three"]) await sim.via("a").update("k", () => value, { merge: ([first]) => first });
  sim.crash("a");
  sim.machine("a").disk = copy;
  withoutRepair(sim);
  await sim.run(sim.restart("a").started);
  await sim.via("a").put("k", "new", { after: null });
  expect(await valuesOf(sim.via("b"), "k")).toEqual(["new", "three"]);
});

test("a coordinator that has dropped a range does not claim to have seen its own earlier writes", async () => {
  const sim = await simulate({ seed: 11, peers: THREE });
  withoutRepair(sim);
  await sim.via("a").put("k", "earlier", { after: null, w: 3 });
  const position = sim.position("k");
  await sim.run(sim.parts("a").store.dropSpan({ start: position, end: `${position}\0` }));
  await sim.via("a").put("k", "later", { after: null });
  expect(await valuesOf(sim.via("b"), "k")).toEqual(["earlier", "later"]);
});

test.each([
  ["put with a ttl", { ttl: "1h" }],
  ["write after a version", { after: null }],
])("a %s whose reply is lost is retried elsewhere, with one effect", async (_, options) => {
  const sim = await simulate({ seed: 12, peers: THREE });
  const db = await sim.client("app");
  await sim.advance(50);
  const attempts = intercept(sim, { from: "app", call: putCall }, "deliver");
  intercept(sim, { to: "app", call: REPLY, times: 1 }, "drop");
  intercept(sim, { call: replicaWritesCall, times: 2 }, { delayMs: 100 });
  await db.put("k", "once", options);
  expect(new Set(attempts.hits.map(({ to }) => to)).size).toBe(2);
  expect(await valuesOf(db, "k")).toEqual(["once"]);
});

test("a delayed duplicate never replaces a later write", async () => {
  const sim = await simulate({ seed: 13, peers: THREE });
  const db = await sim.client("app");
  await db.getMany(["k", "other", "third"]);
  await sim.advance(50);
  const delayed = intercept(sim, { from: "app", call: putsCall, times: 1 }, { delayMs: 2000 });
  await db.put("k", "first");
  expect(delayed.hits).toHaveLength(1);
  await sim.via("b").put("k", "second");
  await sim.advance(3000);
  expect(await valuesOf(db, "k")).toEqual(["second"]);
});

test("another key's version is refused", async () => {
  const sim = await simulate({ seed: 14, peers: THREE });
  await sim.via("a").put("k", "unseen", { after: null });
  await sim.via("a").put("other", "x", { after: null });
  const after = (await sim.via("a").get("other"))?.version;
  expect(await codeOf(sim.via("a").put("k", "y", { after }))).toBe("invalid");
  expect(await valuesOf(sim.via("a"), "k")).toEqual(["unseen"]);
});

test("a raise on the word of too few replicas does not use up the one that a quorum asks for", async () => {
  const sim = await simulate({ seed: 15, peers: THREE, settings: { hintLimitBytes: 0 } });
  withoutRepair(sim);
  await (await sim.client("fast", ["a"], { direct: false }, HOUR)).put("k", "first", { w: 3 });
  const missed = intercept(sim, { to: "b", call: replicaWritesCall }, "drop");
  await (await sim.client("faster", ["a"], { direct: false }, 2 * HOUR)).put("k", "second");
  missed.lift();
  const slow = await sim.client("slow", ["b"], { direct: false });
  const attempts = intercept(sim, { from: "slow", call: putCall }, "deliver");
  intercept(sim, { from: "b", call: replicaWritesCall, when: () => attempts.hits.length < 2 }, "drop");
  expect(await slow.put("k", "third", { sloppy: true })).not.toHaveProperty("sloppy");
  expect((await sim.via("c").get("k", { r: 3 }))?.value).toBe("third");
});
// Append to test/replication/versions.test.ts

test("a write that was stored under its first stamp is in doubt when its second is refused", async () => {
  const sim = await simulate({ seed: 16, peers: THREE });
  const db = await sim.client("app", THREE, {}, -HOUR);
  await db.get("k");
  await sim.advance(50);
  const attempts = intercept(sim, { from: "app", call: putCall }, "deliver");
  const late = intercept(sim, { to: "app", call: REPLY, times: 1 }, { delayMs: 600 });
  const put = codeOf(db.put("k", "stored", { after: null }));
  await sim.until(() => late.hits.length > 0);
  // What a purge does: a new generation, with a mark above the write's stamp.
  const mark = Math.floor(sim.parts("a").clock.now()) * 1024;
  const purge = sim.machine("b").peer?.member?.agreement.change((map) => ({
    ...map,
    tables: map.tables.map((table) => ({
      ...table,
      ring: table.ring.map((range) => ({ ...range, mark, generation: map.epoch + 1 })),
    })),
  }));
  const told = intercept(
    sim,
    { from: "app", call: putCall, when: () => attempts.hits.length >= 2, times: 1 },
    { delayMs: 100 },
  );
  await sim.until(() => told.hits.length > 0);
  await purge;
  for (const name of THREE) sim.parts(name).reach.reachableHolders = () => [];
  const code = await put;
  expect([code, (await sim.via("a").get("k"))?.value]).toEqual(["outcome-unknown", "stored"]);
});

test("a peer whose clock runs ten years fast hides nothing, so an update through it erases nothing", async () => {
  const sim = await simulate({ seed: 15, peers: THREE });
  await sim.via("b").put("k", ["kept"], { ttl: "1h", w: 3 });
  await sim.via("b").put("brief", "x", { ttl: "1s", w: 3 });
  sim.machine("a").process.skewMs = 87_600 * HOUR;
  await sim.advance(2000);
  const db = await sim.run(sim.connect("app", ["a"], { direct: false }));
  expect((await sim.run(db.scan().toArray())).map(({ key }) => key)).toEqual(["k"]);
  await sim.via("a").update<string[]>("k", (list = []) => [...list, "added"], { merge: union });
  expect([await valuesOf(sim.via("a"), "k"), await valuesOf(sim.via("a"), "brief")]).toEqual([[["kept", "added"]], []]);
});
