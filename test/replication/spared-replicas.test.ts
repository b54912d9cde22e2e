import { expect, test } from "vitest";
import { REPLICATION_MS } from "../../src/base/timings.js";
import { putCall } from "../../src/protocol/items.js";
import { replicaWritesCall } from "../../src/protocol/write-batches.js";
import { simulate } from "../sim/cluster.js";
import { intercept, withoutRepair } from "../sim/frames.js";

const KEYS = Array.from({ length: 64 }, (_, at) => `key${at}`);
const ROUNDS = 20;

/** Three peers, by their part in an update, and a client that keeps the first of them busy. */
async function cast(seed) {
  const sim = await simulate({ seed, peers: ["a", "b", "c"] });
  const db = await sim.run(sim.connect("app", sim.running()));
  await sim.run(db.getMany(KEYS));
  await sim.advance(3000);
  sim.network.latencyMs = () => 0.1;
  withoutRepair(sim);
  const count = async (key) => {
    for (let round = 0; round < ROUNDS; round++) await db.update(key, (n = 0) => n + 1, { merge: (all) => all[0] });
  };
  const [first, second, third] = sim.map().members.map(({ id }) => sim.nameOf(id));
  return { sim, db, first, second, third, countAll: () => sim.run(Promise.all(KEYS.map(count))) };
}

test("updates share one coordinator, whose copies for the third replica are late but arrive", async () => {
  const { sim, db, first, second, third, countAll } = await cast(1);
  const coordinated = intercept(sim, { call: putCall }, "deliver").hits;
  const copies = intercept(sim, { call: replicaWritesCall }, "deliver").hits;
  await countAll();
  expect(new Set(coordinated.map(({ to }) => to))).toEqual(new Set([first]));
  const [prompt, late] = [second, third].map((name) => copies.filter(({ to }) => to === name).length);
  expect(late).toBeLessThan(prompt / 2);
  expect((await sim.run(db.status())).problems).toEqual([]);
  const recordsOf = (name) => KEYS.map((key) => sim.parts(name).store.get(sim.position(key)));
  expect(recordsOf(third)).toEqual(recordsOf(first));
  expect((await sim.run(db.getMany(KEYS))).map(({ value }) => value)).toEqual(KEYS.map(() => ROUNDS));
});

test("a late copy completes the quorum in place of a replica that does not answer", async () => {
  const { sim, db, first, second, countAll } = await cast(2);
  await countAll();
  intercept(sim, { from: first, to: second }, { delayMs: 1000 });
  const coordinated = intercept(sim, { call: putCall }, "deliver").hits;
  let written = 0;
  for (const key of KEYS) void db.put(`new ${key}`, 1, { after: null }).then(() => written++);
  await sim.advance(2 * REPLICATION_MS.lateCopy);
  expect(written).toBe(KEYS.length);
  expect(new Set(coordinated.map(({ to }) => to))).toEqual(new Set([first]));
});
