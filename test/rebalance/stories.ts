import { expect } from "vitest";
import { sleep } from "../../src/base/clock.js";
import type { Operator } from "../../src/client/operator.js";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { tableSpan } from "../../src/ring/position.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { SimProcess } from "../sim/scheduler.js";

export const THREE = ["a", "b", "c"];
export const FOUR = [...THREE, "d"];
export const FIVE = [...FOUR, "e"];

export const at = (name: string) => `${name}:7100`;
export const keysOf = (count: number) => Array.from({ length: count }, (_, i) => `key${i}`);
export const moving = (sim: Sim) => rangesOf(sim.map()).filter(({ next }) => next);
export const memberOf = (sim: Sim, name: string) => sim.map().members.find(({ id }) => id === sim.id(name));
export const itemsOn = (sim: Sim, name: string, table = 1) => sim.parts(name).store.totals(tableSpan(table)).count;
export const holdersOf = (sim: Sim, key: string) =>
  sim.running().filter((name) => sim.parts(name).store.get(sim.position(key)));

/** The operator's commands, which run the simulation until they are answered. */
export async function operatorOf(sim: Sim): Promise<Operator> {
  const { cluster: operator } = await sim.run(sim.connect("operator", sim.running()));
  const driven =
    (method: string) =>
    (...args) =>
      sim.run(operator[method](...args));
  return new Proxy(operator, { get: (_, method: string) => (method === "then" ? undefined : driven(method)) });
}

/** A settled cluster in which every replica has every key. Each value is its key, padded. */
export async function filled(seed: number, peers: string[], count = 200, valueBytes = 0) {
  const sim = await simulate({ seed, peers });
  const db = await sim.client("app");
  const keys = keysOf(count);
  await db.putMany(
    keys.map((key) => [key, key.padEnd(valueBytes)]),
    { w: 3 },
  );
  return { sim, db, keys, operator: await operatorOf(sim) };
}

/** Leaves each key as if one of its replicas, in turn, had missed the write. */
export async function missOneEach(sim: Sim, keys: string[]) {
  for (const [i, key] of keys.entries()) sim.parts(sim.owners(key)[i % 3]).store.drop(sim.position(key));
  await sim.run(Promise.all(sim.running().map((name) => sim.parts(name).store.sync())));
}

/** The keys that a read does not find. */
export async function missing(db, keys: string[], options = {}) {
  const found = await db.getMany(keys, options);
  return keys.filter((key, i) => found[i]?.value.trim() !== key);
}

export async function expectOnlyOwnersHold(sim: Sim, keys: string[]) {
  const isRight = (key: string) => holdersOf(sim, key).join() === sim.owners(key).toSorted().join();
  await sim.poll(() => keys.every(isRight));
}

/** Callers that each write rising numbers to keys of their own, and read them back by way of other peers. */
export async function traffic(sim: Sim, { callers = 3, restMs = 2, table = "default", readers = sim.running() } = {}) {
  const clock = new SimProcess(sim.scheduler, "callers");
  const writer = (await sim.run(sim.connect("writer", sim.running()))).table<number>(table);
  const direct = readers.length > 1;
  const reader = (await sim.run(sim.connect("reader", readers, { direct }))).table<number>(table);
  const acknowledged = new Map<string, number>();
  const faults: string[] = [];
  let stopped = false;
  const read = async (key: string) => {
    const [found, expected] = [(await reader.get(key))?.value, acknowledged.get(key)];
    if (found !== expected) faults.push(`${key} read ${found} after ${expected} was acknowledged`);
  };
  const call = async (caller: number) => {
    for (let number = 0; !stopped; number++) {
      const key = `rising${caller}-${number % 16}`;
      try {
        await read(key);
        await writer.put(key, number);
        acknowledged.set(key, number);
        await read(key);
      } catch (error) {
        faults.push(`${key} failed at ${sim.scheduler.time}: ${error.message}`);
      }
      await sleep(clock, restMs);
    }
  };
  const calling = Promise.all(Array.from({ length: callers }, (_, caller) => call(caller)));
  await sim.poll(() => acknowledged.size === callers * 16);
  return {
    /** Stops, reads every key once more, and expects that no request failed and no read was stale. */
    async expectFlawless() {
      stopped = true;
      await sim.run(calling);
      await sim.run(Promise.all([...acknowledged.keys()].map(read)));
      expect(faults, `seed ${sim.options.seed}`).toEqual([]);
    },
  };
}
