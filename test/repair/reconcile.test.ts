import { expect, test } from "vitest";
import { randomBelow } from "../../src/base/random.js";
import { TOMBSTONE } from "../../src/model/content.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { type ReconcileOptions, reconcile } from "../../src/repair/reconcile.js";
import { contains } from "../../src/ring/position.js";
import { splitRanges } from "../ring/single-edits.js";
import { type SimOptions, simulate } from "../sim/cluster.js";
import { rangeOfKey } from "./stories.js";

/** Two replicas of one range, between which nothing else repairs. */
async function pair(seed: number, storeLimits: SimOptions["storeLimits"] = { leafItems: 32 }) {
  const sim = await simulate({ seed, peers: ["a", "b"], storeLimits });
  const [a, b] = [sim.parts("a"), sim.parts("b")];
  for (const { reach } of [a, b]) reach.has = () => false;
  await sim.advance(500);
  const range = rangeOfKey(sim, "cart");
  const place = (index: number) => range.start + String(index).padStart(6, "0");
  const record = (time: number, bytes = 20) =>
    encodeOverwrite({ time, origin: 1 }, { kind: "binary", expiresAt: 0, bytes: Buffer.alloc(bytes) });
  const timesOn = ({ store }: typeof a) =>
    new Map(store.scan(range, { limit: 1e9 }).map((item) => [item.position, item.record.readDoubleBE(1)]));
  const run = (direction: ReconcileOptions["direction"], onBytes?: ReconcileOptions["onBytes"]) =>
    sim.run(reconcile(a, { peer: b.self, span: range, generation: range.generation, direction, onBytes }));
  return { sim, a, b, range, place, record, timesOn, run };
}

test.each([1, 2, 3, 4, 5, 6, 7, 8, 9])("the receiver ends with the merge of both, seed %i", async (seed) => {
  const { sim, a, b, place, record, timesOn, run } = await pair(seed);
  const direction = (["pull", "push", "both"] as const)[seed % 3];
  // Spans that are equal, nearly equal, on one side alone, sparse on one side, and all different.
  const odds = [0, 0.002, 0.03, 0.5, 0.99, 1];
  for (let index = 0; index < 6000; ) {
    const [lacksA, lacksB, differs] = [0, 1, 2].map(() => odds[randomBelow(sim.random, 9) % 6]);
    for (const end = index + randomBelow(sim.random, 2500); index < end; index++) {
      if (sim.random() >= lacksA) a.store.apply(place(index), record(5));
      if (sim.random() >= lacksB) b.store.apply(place(index), record(sim.random() < differs ? 4 + 2 * (index % 2) : 5));
    }
  }
  await sim.run(Promise.all([a.store.sync(), b.store.sync()]));
  const [ofA, ofB] = [timesOn(a), timesOn(b)];
  const both = new Map([...ofA, ...ofB].map(([key]) => [key, Math.max(ofA.get(key) ?? 0, ofB.get(key) ?? 0)]));
  await run(direction);
  const listed = (times: Map<string, number>) => [...times].map(String).sort().join();
  expect(listed(timesOn(a))).toBe(listed(direction === "push" ? ofA : both));
  expect(listed(timesOn(b))).toBe(listed(direction === "pull" ? ofB : both));
});

test.each(["pull", "push"] as const)(
  "a %s takes what the source had not synced, and survives a power cut",
  async (way) => {
    const { sim, a, b, place, record, run } = await pair(10);
    const [source, receiver] = way === "pull" ? ["b", "a"] : ["a", "b"];
    sim.machine(source).disk.latencyMs = () => 30;
    sim.machine(receiver).disk.latencyMs = () => 10;
    (way === "pull" ? b : a).store.apply(place(1), record(1));
    await run(way);
    sim.crash(source);
    await sim.run(sim.restart(receiver).started);
    expect(sim.parts(receiver).store.get(place(1))).toBeDefined();
  },
);

test.each(["pull", "push"] as const)("a %s of large values goes in small pages through a full overlay", async (way) => {
  const MIB = 2 ** 20;
  const { sim, a, b, range, place, record, run } = await pair(11, { memtableBytes: 3 * MIB, flushBytes: MIB });
  const [source, receiver] = way === "pull" ? [b, a] : [a, b];
  for (let index = 0; index < 12; index++) {
    source.store.apply(place(index), record(1, MIB));
    await sim.advance(100);
  }
  sim.machine(sim.nameOf(receiver.self)).disk.latencyMs = () => 20;
  const pages: number[] = [];
  let bytes = 0;
  await run(way, (pageBytes, items) => {
    bytes += pageBytes;
    pages.push(items);
  });
  expect(pages).toEqual(Array(12).fill(1));
  expect(receiver.store.totals(range)).toEqual({ ...source.store.totals(range), bytes });
});

test("it ends while writes that the receiver never gets keep coming", async () => {
  const { sim, a, b, place, record, timesOn, run } = await pair(12);
  for (let index = 0; index < 3000; index++) b.store.apply(place(index), record(1));
  let time = 1;
  const write = () => {
    b.store.apply(place(randomBelow(sim.random, 6000)), record(++time));
    sim.machine("b").process.after(0.2, write);
  };
  write();
  await run("pull");
  await run("pull");
  const pulled = timesOn(a);
  expect(Array.from({ length: 3000 }).every((_, index) => pulled.has(place(index)))).toBe(true);
});

test.each(["pull", "push"] as const)("a %s stops when the range gets a new generation", async (way) => {
  const { sim, a, b, range, place, record, run } = await pair(13);
  const [source, receiver] = way === "pull" ? [b, a] : [a, b];
  for (let index = 0; index < 3000; index++) source.store.apply(place(index), record(1));
  const { agreement } = sim.machine("a").peer?.member ?? expect.unreachable();
  const split = async () => void (await agreement.change((map) => splitRanges(map, [place(2000)])));
  await expect(run(way, split)).rejects.toMatchObject({ code: "stale-map" });
  expect(receiver.store.totals(range).count).toBe(1024);
});

test("a page that was read under one generation is not merged under the next", async () => {
  const { sim, a, b, range, place, run } = await pair(14);
  expect(contains(range, place(1))).toBe(true);
  b.store.apply(place(1), encodeOverwrite({ time: 1, origin: 1 }, TOMBSTONE));
  const { agreement } = sim.machine("a").peer?.member ?? expect.unreachable();
  const ask = a.bulk.ask.bind(a.bulk);
  a.bulk.ask = async (peer, call, request) => {
    const reply = await ask(peer, call, request);
    if (call.name === "offer-digests") await agreement.change((map) => splitRanges(map, [place(2)]));
    return reply;
  };
  await expect(run("pull")).rejects.toMatchObject({ code: "stale-map" });
  expect(a.store.latest(place(1))).toBeUndefined();
});
