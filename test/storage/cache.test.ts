import { expect, test, vi } from "vitest";
import { plain, simulatedStore } from "./fixtures.js";

const VALUE = "x".repeat(1000);
const positionsUpTo = (count) => Array.from({ length: count }, (_, at) => `k${at}`);

/** A store that has these positions in its base alone, and a count of its lookups there. */
async function flushedStore(positions, limits) {
  const sim = await simulatedStore(1, limits);
  for (const position of positions) {
    sim.store.apply(position, plain(1, VALUE));
    await sim.sync();
  }
  await sim.scheduler.advance(100_000);
  await sim.boot();
  const { calls } = vi.spyOn(sim.store.synced.base.items, "peek").mock;
  const lookupsFor = (some) => {
    const before = calls.length;
    for (const position of some) expect(sim.store.get(position)?.equals(plain(1, VALUE))).toBe(true);
    return calls.length - before;
  };
  return { sim, lookupsFor };
}

test("a record is looked up in the base once, and a write or a drop outdates its cached copy", async () => {
  const positions = positionsUpTo(50);
  const { sim, lookupsFor } = await flushedStore(positions, { flushBytes: 200_000 });
  expect([lookupsFor(positions), lookupsFor(positions)]).toEqual([50, 0]);
  expect(sim.store.get("new")).toBeUndefined();
  sim.store.apply("k0", plain(2));
  sim.store.apply("new", plain(3));
  sim.store.drop("k1");
  // Through three rotations, in which the changes pass from the journal to the cache and then to the base alone.
  for (let filler = 0; filler < 700; filler++) {
    await sim.sync();
    expect(["k0", "new", "k1"].map((position) => sim.store.get(position))).toEqual([plain(2), plain(3), undefined]);
    sim.store.apply("filler", plain(10 + filler, VALUE));
  }
  expect(sim.store.synced.memtables.active.file).toBeGreaterThan(3);
});

test("a full cache takes no more, and is soon emptied for what is read now", async () => {
  const positions = positionsUpTo(1500);
  const { sim, lookupsFor } = await flushedStore(positions, { flushBytes: 1_000_000 });
  const hot = positions.slice(-100);
  lookupsFor(positions);
  expect(sim.store.synced.memtables.cache.weight).toBeLessThan(1_002_000);
  for (let round = 0; round < 110; round++) expect(lookupsFor(hot)).toBe(100);
  await sim.scheduler.advance(20_000);
  expect([lookupsFor(hot), lookupsFor(hot)]).toEqual([100, 0]);
});

test("a large cache is kept while it is read, and given up once it is not", async () => {
  const positions = positionsUpTo(800);
  const { sim, lookupsFor } = await flushedStore(positions, { flushBytes: 2_000_000 });
  const { memtables } = sim.store.synced;
  lookupsFor(positions);
  const used = memtables.cache.bytes;
  for (let second = 0; second < 50; second++) {
    expect(lookupsFor(positions)).toBe(0);
    await sim.scheduler.advance(1000);
  }
  await sim.scheduler.advance(40_000);
  expect(memtables.cache.bytes).not.toBe(used);
  expect(memtables.cache.weight).toBe(0);
});
