import { expect, test } from "vitest";
import { REPLICATION_MS } from "../../src/base/timings.js";
import { copiesCall } from "../../src/protocol/copies.js";
import { getCall, putCall } from "../../src/protocol/items.js";
import { putsCall, replicaWritesCall } from "../../src/protocol/write-batches.js";
import { rangeAt } from "../../src/ring/cluster-map.js";
import type { Sim } from "../sim/cluster.js";
import { intercept, withoutRepair } from "../sim/frames.js";
import { filled, moving, THREE } from "./stories.js";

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
