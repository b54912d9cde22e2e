import { expect, test } from "vitest";
import { CLIENT_MS, REPLICATION_MS, SLOW_MS } from "../../src/base/timings.js";
import { copiesCall } from "../../src/protocol/copies.js";
import { getCall, putCall } from "../../src/protocol/items.js";
import { putsCall, replicaWritesCall } from "../../src/protocol/write-batches.js";
import { isPooling, rangeAt } from "../../src/ring/cluster-map.js";
import { cutOver } from "../../src/ring/range-edits.js";
import type { Sim } from "../sim/cluster.js";
import { intercept, withoutRepair } from "../sim/frames.js";
import { filled, missing, moving, operatorOf, THREE } from "./stories.js";

const KEYS = Array.from({ length: 60 }, (_, at) => `new${at}`);

const watch = (sim: Sim, call) => intercept(sim, { call }, "deliver").hits;
const rangeOf = (sim: Sim, key: string) => rangeAt(sim.map().tables[0], sim.position(key));
const holding = (sim: Sim, key) => sim.running().filter((name) => sim.parts(name).store.get(sim.position(key)));

/** A join of "d" that copies too slowly to get anywhere, and a client that knows of it. */
async function joining(seed: number) {
  const { sim, operator } = await filled(seed, THREE);
  await operator.limit("1B/s");
  await sim.run(sim.add("d").started);
  await sim.poll(() => moving(sim).length > 0);
  await sim.advance(3000);
  const db = await sim.run(sim.connect("app", sim.running()));
  await sim.run(db.getMany(KEYS));
  await sim.advance(3000);
  withoutRepair(sim);
  return { sim, db, keys: KEYS.filter((key) => rangeOf(sim, key).next) };
}

test("a moving range's writes go straight to the replicas that stay, and late to those that leave and come", async () => {
  const { sim, db, keys } = await joining(1);
  expect(keys.length).toBeGreaterThan(20);
  const [puts, gets, direct, reads] = [putCall, getCall, putsCall, copiesCall].map((call) => watch(sim, call));
  const late = intercept(sim, { call: replicaWritesCall }, { delayMs: 100 });
  for (const key of keys) {
    await sim.run(db.put(key, key));
    const { replicas, next } = rangeOf(sim, key);
    const staying = replicas.filter((peer) => next.includes(peer)).map((peer) => sim.nameOf(peer));
    expect(holding(sim, key)).toEqual(staying.sort());
    expect((await sim.run(db.get(key))).value).toBe(key);
  }
  expect([...puts, ...gets]).toEqual([]);
  expect([...direct, ...reads].map(({ to }) => to)).not.toContain("d");
  expect(late.hits).not.toEqual([]);
  await sim.advance(REPLICATION_MS.lateCopy + 200);
  for (const key of keys) expect(holding(sim, key)).toEqual([...THREE, "d"]);
});

test("if a replica that would stay is down, a moving range's writes count the two others of each list", async () => {
  const { sim, db, keys } = await joining(3);
  sim.crash("a");
  await sim.run(Promise.all(keys.map((key) => db.put(key, key))));
  const stayedOn = keys.filter((key) => rangeOf(sim, key).next?.includes(sim.id("a")));
  expect(stayedOn).not.toEqual([]);
  for (const key of stayedOn) expect(holding(sim, key)).toEqual(["b", "c", "d"]);
});

test("a moving range's writes wait for a replica that lags briefly, and go round one that keeps lagging", async () => {
  const { sim, db, keys } = await joining(2);
  const key = keys.find((each) => rangeOf(sim, each).next.includes(sim.id("a")));
  const coordinated = watch(sim, putCall);
  const lagMs = SLOW_MS.replica / 2;
  const direct = intercept(sim, { call: putsCall, to: "a" }, { delayMs: lagMs });
  while (coordinated.length === 0 && direct.hits.length < 100) await sim.run(db.put(key, key));
  expect(direct.hits.length).toBeGreaterThan(CLIENT_MS.lastingLag / lagMs / 2);
  expect(direct.hits.length).toBeLessThan((2 * CLIENT_MS.lastingLag) / lagMs);
});

test("a write whose late copies are lost is read after the cutover, with one replica down", async () => {
  const { sim, db, keys } = await joining(4);
  intercept(sim, { call: replicaWritesCall }, "drop");
  await sim.run(db.putMany(keys.map((key) => [key, key])));
  await sim.run(sim.machine("a").peer.member.agreement.change((map) => cutOver(map, moving(sim))));
  await sim.advance(10);
  expect(keys.filter((key) => holding(sim, key).includes("d"))).toEqual([]);
  sim.crash("a");
  await sim.advance(3000);
  sim.network.fate = () => "deliver";
  expect(await missing(await sim.client("reader"), keys)).toEqual([]);
});

/** "c" and the newcomer "d" are all that is left of a join, and pool their copies too slowly to get anywhere. */
async function pooling(seed: number) {
  const { sim, keys } = await joining(seed);
  await (await operatorOf(sim)).pause();
  for (const name of ["a", "b"]) sim.crash(name);
  await sim.advance(5000);
  const operator = await operatorOf(sim);
  await operator.recover(await operator.previewRecovery());
  const db = await sim.run(sim.connect("later", sim.running()));
  await sim.run(db.getMany(keys));
  await sim.advance(100);
  const pooled = keys.filter((key) => isPooling(rangeOf(sim, key)));
  expect(pooled.length).toBeGreaterThan(20);
  return { sim, db, keys: pooled };
}

test("a pooling range's direct write is on all of its replicas when it is acknowledged, even at w 1", async () => {
  const { sim, db, keys } = await pooling(5);
  const coordinated = watch(sim, putCall);
  intercept(sim, { call: replicaWritesCall }, "drop");
  for (const key of keys) {
    await sim.run(db.put(key, key, { w: 1 }));
    expect(holding(sim, key)).toEqual(["c", "d"]);
  }
  expect(coordinated).toEqual([]);
  sim.crash("d");
  await expect(sim.run(db.put(keys[0], "alone", { w: 1 }))).rejects.toThrow();
});

test("a pooling range's direct read finds what any one replica has, even at r 1 and just after a write", async () => {
  const { sim, db, keys } = await pooling(6);
  for (const [at, key] of keys.entries()) {
    await sim.run(db.put(key, key));
    const { store } = sim.parts(at % 2 === 0 ? "c" : "d");
    store.drop(sim.position(key));
    await sim.run(store.sync());
    expect((await sim.run(db.get(key, { r: 1 })))?.value).toBe(key);
  }
});
