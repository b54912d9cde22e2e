import { afterEach, expect, test, vi } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { WITNESS_MS } from "../../src/base/timings.js";
import { Witness } from "../../src/peer/witness.js";
import { voteCall } from "../../src/protocol/votes.js";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { nextMap } from "../../src/ring/next-map.js";
import { FIVE, filled, missing, THREE, traffic } from "../rebalance/stories.js";
import { countOn, deleteAll, untilHealthy, untilInStep } from "../repair/stories.js";
import { Sim, simulate } from "../sim/cluster.js";
import type { SimDisk } from "../sim/disk.js";

const REPORTED_MS = 2 * WITNESS_MS.report;
const SAVED_MS = WITNESS_MS.save + 1000;

afterEach(() => vi.restoreAllMocks());

const copyOf = (sim: Sim, name: string) => sim.machine(name).disk.clone();
const lossOn = (sim: Sim, name: string) => sim.parts(name).store.damage.stateLoss;
const hasLost = (sim: Sim, name: string) => sim.parts(name).store.losses > 0;
const restart = (sim: Sim, name: string) => sim.run(sim.restart(name).started);
const untilPurged = (sim: Sim, left: number) => sim.poll(() => THREE.every((name) => countOn(sim, name) === left));
const isMarked = (sim: Sim, name: string) => rangesOf(sim.parts(name).maps.current).some(({ mark }) => mark > 0);

function putBack(sim: Sim, name: string, copy: SimDisk) {
  sim.crash(name);
  sim.machine(name).disk = copy;
  return restart(sim, name);
}

test.each([
  ["with witnesses", true],
  ["with no witness", false],
])("purged keys stay away when a copy from before the purge is put back, %s", async (_, hasWitnesses) => {
  if (!hasWitnesses) vi.spyOn(Witness.prototype, "sightingOf").mockReturnValue(undefined);
  const { sim, db, keys } = await filled(1, THREE);
  const copy = copyOf(sim, "c");
  await deleteAll(sim, keys.slice(50));
  // The copy is that of a replica which missed the deletes, and has stored the purge's marks.
  await sim.until(() => isMarked(sim, "c"));
  for (const [name, file] of copyOf(sim, "c").files) if (name.startsWith("map.state")) copy.files.set(name, file);
  await untilPurged(sim, 50);

  await putBack(sim, "c", copy);
  await untilHealthy(sim, db);
  await untilInStep(sim);
  expect(THREE.map((name) => countOn(sim, name))).toEqual([50, 50, 50]);
  expect(await missing(db, keys, { r: 3 })).toEqual(keys.slice(50));
});

test("nothing is purged until every member has stored an epoch from after the replicas converged", async () => {
  const { sim, keys } = await filled(2, THREE);
  await deleteAll(sim, keys);
  await sim.until(() => isMarked(sim, "c"));
  const refusing = vi.spyOn(sim.parts("c").store, "writeState").mockRejectedValue(new Error("No space"));
  await sim.advance(15_000);
  expect(THREE.map((name) => countOn(sim, name))).toEqual([200, 200, 200]);
  refusing.mockRestore();
  await untilPurged(sim, 0);
});

test("a counter repeats no number, though its owner is put back and the replica that is left missed them", async () => {
  const sim = await simulate({ seed: 3, peers: THREE });
  const db = await sim.client("app");
  await db.createTable("counters", { strong: true });
  const next = () => db.table("counters").increment("n");
  expect(await next()).toBe(1);
  const [owner, second, third] = sim.owners("n", "counters");
  const copy = copyOf(sim, owner);
  // The third replica hears how far the owner has written, and none of what it wrote.
  const { store } = sim.parts(third);
  const refusing = vi.spyOn(store, "checkRoom").mockImplementation(() => {
    throw new RingletError("overloaded", "Busy");
  });
  expect([await next(), await next()]).toEqual([2, 3]);
  await sim.advance(REPORTED_MS);
  sim.crash(second);
  sim.crash(owner);
  refusing.mockRestore();

  await putBack(sim, owner, copy);
  await expect(db.table("counters").get("n")).rejects.toMatchObject({ code: "unavailable" });
  await restart(sim, second);
  await untilHealthy(sim, db);
  expect(await next()).toBe(4);
});

test("until a majority has cleared a restarted peer, it serves only requests that promise nothing", async () => {
  const sim = await simulate({ seed: 4, peers: FIVE });
  const db = await sim.client("app");
  await db.createTable("strong", { strong: true });
  const [first, second, third] = sim.owners("k");
  const strongKey = Array.from({ length: 200 }, (_, at) => `k${at}`).find((key) =>
    [first, third].every((name) => sim.owners(key, "strong").includes(name)),
  ) as string;
  await db.put("k", "old", { w: 3 });
  const copy = copyOf(sim, first);
  const absent = FIVE.filter((name) => name !== first && name !== third);
  sim.network.partition([third], [first, ...absent]);
  await sim.via(first).put("k", "new");
  await sim.advance(REPORTED_MS);
  sim.crash(first);
  sim.network.reset(third);
  sim.network.heal();
  sim.network.partition([third, first], absent);
  await putBack(sim, first, copy);
  await sim.advance(3000);

  for (const name of [first, third]) {
    await expect(sim.via(name).get("k")).rejects.toMatchObject({ code: "unavailable" });
    await expect(sim.via(name).table("strong").get(strongKey)).rejects.toMatchObject({ code: "unavailable" });
  }
  expect(await sim.via(first).get("k", { r: 1 })).toMatchObject({ value: "old" });
  expect(await sim.via(first).get("k", { sloppy: true })).toMatchObject({ value: "old", sloppy: true });
  await sim.via(first).put("other", 1, { sloppy: true });

  sim.network.heal();
  await sim.poll(() => hasLost(sim, first));
  await untilHealthy(sim, db, 30_000);
  expect(await sim.via(first).get("k", { r: 1 })).toMatchObject({ value: "new" });
  expect(hasLost(sim, second)).toBe(false);
});

test("a peer that only a client can reach holds no acknowledged write that a put-back would take unnoticed", async () => {
  const sim = await simulate({ seed: 20, peers: THREE });
  const db = await sim.client("app");
  const keys = Array.from({ length: 20 }, (_, at) => `key${at}`);
  await db.getMany(keys);
  const [lonely, ...others] = sim.map().members.map(({ id }) => sim.nameOf(id));
  sim.network.partition([lonely], others);
  await sim.advance(3000);
  for (const key of keys) await db.put(key, "new");
  const isOn = (key) => (name) => sim.parts(name).store.get(sim.position(key)) !== undefined;
  expect(keys.filter((key) => !others.every(isOn(key)) || isOn(key)(lonely))).toEqual([]);
});

test("a journal whose end is cut off after a kill is noticed", async () => {
  const { sim, db, keys } = await filled(5, THREE);
  const [, length] = sim.parts("b").store.journalEnd;
  await db.put("last", "last", { w: 3 });
  await sim.advance(REPORTED_MS);
  sim.crash("b");
  const [, journal] = sim.machine("b").disk.named("journal").at(-1);
  journal.damage((bytes) => bytes.subarray(0, length));
  await restart(sim, "b");
  expect(lossOn(sim, "b")).toMatch(/gone back in time.*[ac]:7100/);
  await untilHealthy(sim, db);
  expect(await missing(sim.via("b"), [...keys, "last"], { r: 1 })).toEqual([]);
});

test("a directory whose only later write was a map is noticed", async () => {
  const { sim } = await filled(6, THREE);
  await sim.advance(1000);
  const copy = copyOf(sim, "c");
  const map = nextMap(sim.map(), {});
  await sim.run(Promise.all(THREE.map((name) => sim.parts(name).maps.adopt(map))));
  await sim.advance(REPORTED_MS);
  await putBack(sim, "c", copy);
  expect(hasLost(sim, "c")).toBe(true);
});

test("a peer that forgot its vote helps to choose no second map, and votes again afterwards", async () => {
  const { sim, db, operator } = await filled(7, THREE);
  await sim.advance(1000);
  const copy = copyOf(sim, "a");
  const map = { ...nextMap(sim.map(), {}), changes: [...sim.map().changes, "chosen"] };
  const accept = { type: "accept", epoch: map.epoch, ballot: { round: 1, proposer: "gone" }, map } as const;
  for (const name of ["a", "b"]) await sim.run(sim.parts("c").links.ask(sim.id(name), voteCall, accept));
  await sim.advance(REPORTED_MS);
  sim.crash("b");

  await putBack(sim, "a", copy);
  await expect(operator.limit(1e6)).rejects.toThrow(/may have forgotten its votes/);
  const peek = { type: "peek", epoch: map.epoch } as const;
  await expect(sim.run(sim.parts("c").links.ask(sim.id("a"), voteCall, peek))).rejects.toThrow(/forgotten its votes/);
  expect(sim.map().epoch).toBe(map.epoch - 1);

  await restart(sim, "b");
  await untilHealthy(sim, db);
  expect(sim.map().changes).toContain("chosen");
  sim.crash("b");
  await operator.limit(1e6);
});

test("one of two peers is put back, and refills itself from the other", async () => {
  const sim = await simulate({ seed: 8, peers: ["a", "b"] });
  const db = await sim.client("app");
  const copy = copyOf(sim, "a");
  await db.put("k", "v");
  await sim.advance(REPORTED_MS);
  await putBack(sim, "a", copy);
  expect(hasLost(sim, "a")).toBe(true);
  await untilHealthy(sim, db);
  expect(await sim.via("a").get("k", { r: 1 })).toMatchObject({ value: "v" });
});

test("witnesses remember through a power cut, and a put-back peer cannot outrun them by restarting", async () => {
  const { sim, db } = await filled(9, THREE);
  const copy = copyOf(sim, "a");
  await restart(sim, "a");
  await db.put("k", "v", { w: 3 });
  await sim.advance(SAVED_MS);
  for (const name of THREE) sim.crash(name);
  sim.machine("a").disk = copy;
  for (let boots = 0; boots < 3; boots++) {
    await restart(sim, "a");
    await sim.via("a").put(`sloppy${boots}`, "x".repeat(10_000), { sloppy: true });
    await sim.advance(REPORTED_MS);
  }
  await restart(sim, "b");
  await sim.poll(() => hasLost(sim, "a"));
});

test("a witness that comes back late starts no second refill", async () => {
  const sim = await simulate({ seed: 10, peers: FIVE });
  const db = await sim.client("app");
  const copy = copyOf(sim, "a");
  await restart(sim, "a");
  await sim.advance(SAVED_MS);
  sim.crash("e");
  await putBack(sim, "a", copy);
  await sim.poll(() => hasLost(sim, "a") && lossOn(sim, "a") === undefined);
  const { losses } = sim.parts("a").store;
  await restart(sim, "e");
  await untilHealthy(sim, db, 30_000);
  expect(sim.parts("a").store.losses).toBe(losses);
});

test("restarts under traffic lose nothing and fail no request, and each peer is cleared before it serves", async () => {
  const { sim } = await filled(11, THREE);
  const load = await traffic(sim);
  for (const name of [...THREE, ...THREE]) {
    await restart(sim, name);
    expect(sim.parts(name).reach.doubt).toBeUndefined();
    await sim.advance(1500);
    expect(hasLost(sim, name)).toBe(false);
  }
  await load.expectFlawless();
});

test("a seed is cleared by peers that found it at a new address, though it shares no range with them", async () => {
  const sim = await simulate({ seed: 14, peers: THREE });
  const db = await sim.client("app");
  await db.alterTable("default", { replicas: 1 });
  await sim.poll(() => rangesOf(sim.map()).every(({ replicas, former }) => replicas.length + former.length === 1));
  await sim.settle();
  await db.close();
  for (const name of THREE) sim.crash(name);
  for (const name of THREE) sim.restart(name, { address: `${name}:8000`, join: name === "a" ? [] : ["a:8000"] });
  await sim.poll(() => THREE.every((name) => sim.machine(name).peer?.member && !sim.parts(name).reach.doubt));
});

test("a peer of an older release clears an upgraded one", async () => {
  const sim = new Sim({ seed: 12, peers: [] });
  for (const name of THREE) {
    sim.levels.set(name, 1);
    await sim.run(sim.add(name).started);
  }
  await sim.settle();
  sim.levels.delete("a");
  await restart(sim, "a");
  expect(sim.parts("a").reach.doubt).toBeUndefined();
});

test("an idle cluster stops writing", async () => {
  const { sim } = await filled(13, THREE);
  await sim.advance(2 * SAVED_MS);
  const changes: string[] = [];
  for (const name of THREE) sim.machine(name).disk.beforeChange = (what) => changes.push(what);
  await sim.advance(30_000);
  expect(changes).toEqual([]);
});
