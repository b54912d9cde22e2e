import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_SMALL_BLOCK_BYTES } from "../../src/storage/block.js";
import { indexHash } from "../../src/storage/entry-index.js";
import { finishFrame, startFrame, writeEntry } from "../../src/storage/frame.js";
import { Memtables } from "../../src/storage/memtables.js";
import { plain, simulatedStore } from "./fixtures.js";

const SEEDED = { seed: 2027, numRuns: 200 };

function add(memtables, file, position, record) {
  const frame = startFrame(0);
  const place = writeEntry(frame, position, record);
  const memtable = memtables.memtableFor(file);
  memtable.addFrame(finishFrame(frame, file, 0));
  memtable.reveal(position, memtable.addressOf(position, place));
}

test("a memtable takes over the memory of a flushed one, and shows none of what that held", () => {
  const memtables = new Memtables(1, 6400, 3200);
  const value = (letter) => plain(1, letter.repeat(500));
  add(memtables, 1, "a", value("a"));
  const first = memtables.active.bytes;
  add(memtables, 2, "b", value("b"));
  expect(memtables.active.bytes).not.toBe(first);
  expect(memtables.get("a")).toEqual(value("a"));

  memtables.release();
  add(memtables, 3, "c", value("c"));
  expect(memtables.active.bytes).toBe(first);
  expect(["a", "b", "c"].map((position) => memtables.get(position))).toEqual([undefined, value("b"), value("c")]);
});

test.each([0, 1, 5])("a store that falls quiet %i writes after a rotation gives up its used memory", async (extra) => {
  const sim = await simulatedStore(1, { flushBytes: 1_000_000 });
  const { memtables } = sim.store.synced;
  const used = new Set();
  for (let time = 1, left = extra; memtables.active.file < 4 || left-- > 0; time++) {
    sim.store.apply(`k${time}`, plain(time, "x".repeat(20_000)));
    await sim.sync();
    if (memtables.active.bytes.length > MAX_SMALL_BLOCK_BYTES) used.add(memtables.active.bytes);
  }
  expect(used.size).toBe(2);
  await sim.scheduler.advance(60_000);
  const { file } = memtables.active;
  expect([memtables.active, memtables.sealed, memtables.cache].filter((holder) => used.has(holder?.bytes))).toEqual([]);
  await sim.scheduler.advance(600_000);
  expect(memtables.active.file).toBe(file);
});

test("a replayed memtable has no more room than its file, and grows from there", async () => {
  const sim = await simulatedStore(1);
  sim.store.apply("a", plain(1));
  await sim.sync();
  await sim.boot();
  expect(sim.store.synced.memtables.active.bytes).toEqual(sim.disk.journals.get(1).bytes);
  sim.store.apply("b", plain(2));
  await sim.sync();
  expect([sim.store.get("a"), sim.store.get("b")]).toEqual([plain(1), plain(2)]);
});

test("a prefetch of any positions changes no result", () => {
  const memtables = new Memtables(1, 6400, 3200);
  add(memtables, 1, "a", plain(1));
  add(memtables, 2, "b", plain(2));
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.constantFrom("a", "b", "c"), fc.string())), (positions) => {
      memtables.prefetch(positions.map(indexHash));
      expect([memtables.get("a"), memtables.get("b"), memtables.get("c")]).toEqual([plain(1), plain(2), undefined]);
    }),
    SEEDED,
  );
});
