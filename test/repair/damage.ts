import { expect } from "vitest";
import { type Sim, simulate } from "../sim/cluster.js";
import { ABC, untilInStep } from "./stories.js";

/** Small blocks, so that one flipped bit loses a few keys and not all. */
export const damageable = (seed: number, peers = ABC, haste = 1) =>
  simulate({ seed, peers, haste, storeLimits: { blockBytes: 256, cacheBytes: 0 } });

export const lostOn = (sim: Sim, name: string) => sim.parts(name).store.damage.lost;

/** Moves all that these peers hold into sorted files. */
export async function flush(sim: Sim, names = sim.running()) {
  for (const { store } of names.map((name) => sim.parts(name))) {
    await sim.run(store.sync());
    const [file] = store.journalEnd;
    store.upkeep.flushSoon();
    await sim.poll(() => !store.parts.tree.journals.has(file));
  }
}

/** Flips a bit in the block that holds the position's newest entry. Nobody has noticed yet. */
export function rot(sim: Sim, name: string, position: string) {
  const key = Buffer.from(position, "latin1");
  const inUse = sim.parts(name).store.parts.tree.version.partitions.flatMap(({ files }) => files);
  const { files } = sim.machine(name).disk;
  const holding = inUse.find((file) => files.get(file.name).bytes.subarray(0, file.info.blockBytes).includes(key));
  expect(holding, "a sorted file with the position").toBeDefined();
  const { bytes } = files.get(holding.name);
  bytes[bytes.indexOf(key) + key.length] ^= 1;
}

/** As `rot`, and the peer notices in the same turn. */
export function lose(sim: Sim, name: string, position: string) {
  rot(sim, name, position);
  expect(() => sim.parts(name).store.latest(position)).toThrow(/damaged/);
}

/** Keeps a peer from mending, until the result is called. */
export function holdMending(sim: Sim, name: string) {
  const { damage } = sim.parts(name).store;
  const regain = damage.regain.bind(damage);
  damage.regain = () => Promise.resolve(false);
  return () => Object.assign(damage, { regain });
}

export const untilMended = (sim: Sim, limitMs = 10_000) =>
  sim.poll(
    () => sim.running().every((name) => sim.machine(name).peer?.member && lostOn(sim, name).length === 0),
    limitMs,
    "every span mended",
  );

export async function fill(sim: Sim, table: string, items: [string, unknown][]) {
  await (await sim.client("filler")).table(table).putMany(items);
  await untilInStep(sim);
  await flush(sim);
}

export async function all<T>(items: AsyncIterable<T>) {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}
