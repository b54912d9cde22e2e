import { expect, test } from "vitest";
import { nextTurn } from "../../src/base/clock.js";
import { nameOf } from "../../src/storage/files.js";
import { EMPTY_MANIFEST, MANIFEST } from "../../src/storage/manifest.js";
import { writeMirrored } from "../../src/storage/mirrored-file.js";
import { EVERYTHING, fill, plain, positionsIn, SMALL_LIMITS, simulatedStore } from "./fixtures.js";

test("apply copies its record, and a repeat of an unsynced write waits for the sync", async () => {
  const sim = await simulatedStore(1);
  const [record, repeat] = [plain(1), plain(1)];
  sim.store.apply("a", record);
  record.fill(0);
  expect(sim.store.apply("a", repeat)).toBe(repeat);
  expect(sim.store.get("a")).toBeUndefined();
  await sim.sync();
  expect(sim.store.get("a")).toEqual(repeat);
});

test("a full memtable refuses writes until it is flushed", async () => {
  const sim = await simulatedStore(1, { memtableBytes: 1000 });
  sim.store.apply("a", plain(1, "x".repeat(1000)));
  expect(() => sim.store.apply("b", plain(1))).toThrow(expect.objectContaining({ code: "overloaded" }));
  await sim.scheduler.advance(100);
  expect(sim.store.apply("b", plain(1))).toEqual(plain(1));
});

test("divided and aligned spans are summarized with no scan, and a dropped span leaves the disk", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  await fill(sim, 1000);
  sim.store.align(["k1100x", "k1300x"]);
  await sim.scheduler.advance(100);
  const { reads } = sim.disk;
  expect(sim.store.summarize({ start: "k1100x", end: "k1300x" }).count).toBe(200);
  const bounds = ["", ...sim.store.divide(EVERYTHING, 4), EVERYTHING.end];
  const counts = bounds.slice(1).map((end, i) => sim.store.summarize({ start: bounds[i], end }).count);
  expect(counts.map((count) => Math.abs(count - 250) < 25)).toEqual([true, true, true, true]);
  expect(sim.disk.reads).toBe(reads);

  await sim.scheduler.finish(sim.store.dropSpan(EVERYTHING));
  await sim.scheduler.advance(60_000);
  expect([sim.disk.named("sorted").length, sim.disk.named("journal").length]).toEqual([0, 1]);
});

test("a drop does not wait for the flush of a full memtable", async () => {
  const sim = await simulatedStore(1, { flushBytes: 100_000, memtableBytes: 200_000, sliceBytes: 512, leafItems: 4 });
  const { tree } = sim.store.parts;
  sim.store.apply("a", plain(1));
  for (let i = 0; !tree.sealed; i++) {
    sim.store.apply(`k${i}`, plain(1));
    await sim.sync();
  }
  await sim.scheduler.finish(sim.store.dropSpan({ start: "a", end: "b" }));
  expect([sim.store.get("a"), tree.sealed !== undefined]).toEqual([undefined, true]);
});

test("a restart reads no block for what the journal replaced, and its digests are right all along", async () => {
  const sim = await simulatedStore(1, { leafItems: 4, blockBytes: 200 });
  await fill(sim, 1000);
  await sim.flush();
  await fill(sim, 1000, plain(2));
  const totals = sim.store.totals(EVERYTHING);
  const { reads } = sim.disk;
  await sim.boot();
  expect([sim.store.get("k1500"), sim.store.totals(EVERYTHING)]).toEqual([plain(2), totals]);
  // The one read is of the file's index.
  expect(sim.disk.reads - reads).toBe(1);
  expect(sim.store.totals({ start: "k1900", end: "k1950" }).count).toBe(50);
});

test("a store that falls quiet empties its journal, and one that is kept busy does not", async () => {
  const sim = await simulatedStore(1, { flushBytes: 1_000_000, zerosAhead: 0 });
  for (let time = 1; time <= 60; time++) {
    for (let i = 0; i < 20; i++) sim.store.apply(`k${i}`, plain(time));
    await sim.scheduler.advance(1000);
  }
  expect(sim.disk.named("sorted")).toEqual([]);
  await sim.scheduler.advance(45_000);
  expect([sim.disk.named("sorted").length, positionsIn(sim.store).length]).toEqual([1, 20]);
  expect(sim.disk.named("journal").map(([, { length }]) => length)).toEqual([16]);
});

test("a store still works after millions of journal files", async () => {
  const file = 2 ** 30;
  const sim = await simulatedStore(1, SMALL_LIMITS);
  const disk = sim.disk.mount(sim.process);
  const manifest = Buffer.from(JSON.stringify({ ...EMPTY_MANIFEST, journals: [[file, 0]] }));
  await sim.scheduler.finish(writeMirrored(disk, MANIFEST, manifest));
  await sim.scheduler.finish(disk.create(nameOf("journal", file)));
  await sim.boot();
  const keys = Array.from({ length: 60 }, (_, i) => `k${i}`);
  for (const key of keys) {
    sim.store.apply(key, plain(1));
    await sim.sync();
    await sim.scheduler.advance(50);
  }
  await sim.boot();
  expect(sim.store.journalEnd[0]).toBeGreaterThan(file);
  expect(keys.filter((key) => !sim.store.get(key))).toEqual([]);
  expect(positionsIn(sim.store)).toEqual(keys.sort());
});

test("a store that has lost its digests counts its items again in small steps", async () => {
  const sim = await simulatedStore(1, { leafItems: 8, blockBytes: 200 });
  await fill(sim, 4000);
  await sim.flush();
  const totals = sim.store.totals(EVERYTHING);
  sim.disk.files.delete(sim.disk.named("digests")[0][0]);
  await sim.boot();
  const readsPerTurn = [];
  let isCounted = false;
  void sim.store.counted.then(() => (isCounted = true));
  while (!sim.store.parts.tree.digests.isCounted) {
    const { reads } = sim.disk;
    await sim.scheduler.finish(nextTurn(sim.process));
    readsPerTurn.push(sim.disk.reads - reads);
  }
  await sim.scheduler.until(() => isCounted);
  expect([sim.store.totals(EVERYTHING), sim.store.damage.lost]).toEqual([totals, []]);
  expect(readsPerTurn.length).toBeGreaterThan(5);
  expect(Math.max(...readsPerTurn)).toBeLessThan(100);
});

test("a closed store refuses every call", async () => {
  const sim = await simulatedStore(1);
  await sim.close();
  const { store } = sim;
  for (const call of [() => store.get("a"), () => store.apply("a", plain(1)), () => positionsIn(store)]) {
    expect(call).toThrow("stopped");
  }
  await expect(store.writeState("map", Buffer.of(1))).rejects.toThrow("stopped");
});
