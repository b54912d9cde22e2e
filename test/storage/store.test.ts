import { expect, test } from "vitest";
import { Writer } from "../../src/base/bytes.js";
import { nextTurn } from "../../src/base/clock.js";
import { readCheckpoint } from "../../src/storage/flush.js";
import { EVERYTHING, plain, positionsIn, SMALL_LIMITS, simulatedStore } from "./fixtures.js";

async function storeWithThreeFrames() {
  const sim = await simulatedStore(1, { zerosAhead: 0 });
  const starts = [];
  for (const position of ["a", "b", "c"]) {
    starts.push(sim.disk.journals.get(1).length);
    sim.store.apply(position, plain(1));
    await sim.sync();
  }
  return { sim, starts, file: sim.disk.journals.get(1) };
}

async function fill(sim, count) {
  for (let i = 0; i < count; i++) {
    sim.store.apply(`k${1000 + i}`, plain(1));
    if (i % 20 === 19) await sim.sync();
  }
  await sim.scheduler.advance(1000);
}

test("any bad byte in the last frame is trimmed, and any before it is reported", async () => {
  const { starts, file } = await storeWithThreeFrames();
  for (let at = 0; at < file.length; at++) {
    const { sim, file } = await storeWithThreeFrames();
    file.bytes[at] ^= 0x40;
    if (at >= starts[2]) expect(await sim.boot().then(() => positionsIn(sim.store))).toEqual(["a", "b"]);
    else await expect(sim.boot()).rejects.toThrow(`1.journal is damaged at offset ${starts.findLast((s) => s <= at)}.`);
  }
});

test("after a clean stop, damage to the last write is reported too", async () => {
  const { sim, starts, file } = await storeWithThreeFrames();
  await sim.scheduler.finish(sim.store.close());
  expect(() => sim.store.get("a")).toThrow("stopped");
  file.bytes[starts[2] + 20] ^= 1;
  await expect(sim.boot()).rejects.toThrow("damaged");
});

test("a missing journal is reported", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  await fill(sim, 100);
  sim.disk.journals.clear();
  await expect(sim.boot()).rejects.toThrow("is missing");
});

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

test("a full memtables refuses writes until it is flushed", async () => {
  const sim = await simulatedStore(1, { memtableBytes: 1000 });
  sim.store.apply("a", plain(1, "x".repeat(1000)));
  expect(() => sim.store.apply("b", plain(1))).toThrow(expect.objectContaining({ code: "overloaded" }));
  await sim.scheduler.advance(100);
  expect(sim.store.apply("b", plain(1))).toEqual(plain(1));
});

test("divided and aligned spans are summarized with no scan, and a dropped span leaves the base", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  await fill(sim, 1000);
  sim.store.align(["k1100x", "k1300x"]);
  const { visited } = sim.disk.items;
  expect(sim.store.summarize({ start: "k1100x", end: "k1300x" }).count).toBe(200);
  const bounds = ["", ...sim.store.divide(EVERYTHING, 4), EVERYTHING.end];
  const counts = bounds.slice(1).map((end, i) => sim.store.summarize({ start: bounds[i], end }).count);
  expect(counts.map((count) => Math.abs(count - 250) < 25)).toEqual([true, true, true, true]);
  expect(sim.disk.items.visited).toBe(visited);

  await sim.scheduler.finish(sim.store.dropSpan(EVERYTHING));
  await sim.scheduler.advance(1000);
  expect([sim.disk.items.size, sim.disk.journals.size]).toEqual([0, 1]);
});

test("a drop does not wait for the flush of a full memtable", async () => {
  const sim = await simulatedStore(1, { flushBytes: 100_000, memtableBytes: 200_000, sliceItems: 8, leafItems: 4 });
  const { memtables } = sim.store.synced;
  sim.store.apply("a", plain(1));
  for (let i = 0; !memtables.sealed; i++) {
    sim.store.apply(`k${i}`, plain(1));
    await sim.sync();
  }
  await sim.scheduler.finish(sim.store.dropSpan({ start: "a", end: "b" }));
  expect([sim.store.get("a"), memtables.sealed !== undefined]).toEqual([undefined, true]);
});

test("a restart serves before it has read what the journal replaced, and its digest are right all along", async () => {
  const sim = await simulatedStore(1, { sliceItems: 1, leafItems: 4 });
  await fill(sim, 1000);
  const totals = sim.store.totals(EVERYTHING);
  const { peeked } = sim.disk.items;
  await sim.boot();
  expect(sim.store.get("k1500")).toEqual(plain(1));
  expect(sim.disk.items.peeked - peeked).toBeLessThan(100);
  expect(sim.store.totals({ start: "k1900", end: "k1950" }).count).toBe(50);
  await sim.scheduler.finish(sim.store.counted);
  expect(sim.store.totals(EVERYTHING)).toEqual(totals);
});

test("a store that falls quiet empties its journal, and one that is kept busy does not", async () => {
  const sim = await simulatedStore(1, { flushBytes: 1_000_000, zerosAhead: 0 });
  for (let time = 1; time <= 60; time++) {
    for (let i = 0; i < 20; i++) sim.store.apply(`k${i}`, plain(time));
    await sim.scheduler.advance(1000);
  }
  expect(sim.disk.items.size).toBe(0);
  await sim.scheduler.advance(45_000);
  expect(sim.disk.items.size).toBe(20);
  expect([...sim.disk.journals.values()].map(({ length }) => length)).toEqual([16]);
});

test("a store still works after millions of journal files", async () => {
  const file = 2 ** 30;
  const sim = await simulatedStore(1, SMALL_LIMITS);
  const disk = sim.disk.mount(sim.process);
  await sim.scheduler.finish(disk.base.commit([], [["checkpoint", new Writer().f64(file).finish()]]));
  await sim.scheduler.finish(disk.journals.truncate(file, 0));
  await sim.boot();
  const keys = Array.from({ length: 60 }, (_, i) => `k${i}`);
  for (const key of keys) {
    sim.store.apply(key, plain(1));
    await sim.sync();
    await sim.scheduler.advance(50);
  }
  expect(keys.filter((key) => !sim.store.get(key))).toEqual([]);
  expect(positionsIn(sim.store)).toEqual(keys.sort());
});

test("a journal that went missing during a flush is reported", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  const checkpoint = () => readCheckpoint({ meta: sim.disk.meta });
  for (let i = 0; i < 20; i++) sim.store.apply(`k${i}`, plain(1));
  await sim.sync();
  for (let i = 0; i < 2000 && !(checkpoint()?.flushedTo >= "k7"); i++) await sim.scheduler.advance(0.1);
  sim.process.kill();
  sim.disk.journals.delete(2);
  // If it started, it would append to file 1, and the next replay would skip a new write below `flushedTo`.
  await expect(sim.boot()).rejects.toThrow("2.journal is missing");
});

test("a store that is all in its journal catches up in small steps", async () => {
  const sim = await simulatedStore(1, { sliceItems: 8, leafItems: 8 });
  await fill(sim, 2000);
  let { peeked } = sim.disk.items;
  await sim.boot();
  let mostAtOnce = 0;
  let isCounted = false;
  void sim.store.counted.then(() => (isCounted = true));
  for (let turns = 0; !isCounted && turns < 10_000; turns++) {
    await sim.scheduler.finish(nextTurn(sim.process));
    mostAtOnce = Math.max(mostAtOnce, sim.disk.items.peeked - peeked);
    ({ peeked } = sim.disk.items);
  }
  expect([isCounted, sim.store.totals(EVERYTHING).count]).toEqual([true, 2000]);
  expect(mostAtOnce).toBeLessThan(200);
});
