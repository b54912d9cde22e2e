// The rules that an engine could break and still pass every test of plain reads and writes.
import { expect, test } from "vitest";
import { EVERYTHING, fill, keyOf, plain, positionsIn, SMALL_LIMITS, simulatedStore, UNAVAILABLE } from "./fixtures.js";
import { contentsOf, itemsIn, totalsOf } from "./model.js";

/** Only `sim.flush` flushes. */
const LIMITS = { flushBytes: 500_000, blockBytes: 200, leafItems: 4 };

/** Flushes small files until they merge. The oldest file is far larger, and stays out of it. */
async function mergeNewerFiles(sim) {
  const [[oldest], [second]] = sim.disk.named("sorted");
  for (let i = 0; i < 8 && sim.disk.files.has(second); i++) {
    sim.store.apply(`z${i}`, plain(1));
    await sim.flush();
    await sim.scheduler.advance(100);
  }
  expect([sim.disk.files.has(oldest), sim.disk.files.has(second)]).toEqual([true, false]);
}

/** 200 keys in one file, and a newer record of each in another. */
async function storeWithTwoFiles(record = plain(2)) {
  const sim = await simulatedStore(1, { ...LIMITS, flushBytes: 2 ** 26, cacheBytes: 0 });
  await fill(sim, 200).then(sim.flush);
  await fill(sim, 200, record).then(sim.flush);
  return { sim, newer: sim.disk.named("sorted")[1] };
}

test("compaction keeps a key's newest entry, even if an older one has a later stamp", async () => {
  const sim = await simulatedStore(1, LIMITS);
  for (const time of [9, 7, 5, 3]) {
    sim.store.drop("purged");
    sim.store.apply("purged", plain(time));
    await sim.flush();
  }
  await sim.scheduler.until(() => sim.disk.named("sorted").length === 1);
  await sim.boot();
  expect(contentsOf(sim.store)).toEqual(new Map([["purged", plain(3)]]));
});

test("a deletion marker lasts while an older file has its key, and no longer", async () => {
  const sim = await simulatedStore(1, LIMITS);
  await fill(sim, 200).then(sim.flush);
  sim.store.drop(keyOf(7));
  await sim.flush();
  await mergeNewerFiles(sim);
  await sim.boot();
  expect(sim.store.get(keyOf(7))).toBeUndefined();

  for (const position of positionsIn(sim.store)) sim.store.drop(position);
  await sim.flush();
  await sim.scheduler.until(() => sim.disk.named("sorted").length === 0);
});

test("digests count no hidden record, and a restart has them with no scan", async () => {
  const { sim } = await storeWithTwoFiles();
  sim.store.drop(keyOf(0));
  await sim.flush();
  const expected = totalsOf(itemsIn(contentsOf(sim.store), EVERYTHING));
  const { reads } = sim.disk;
  sim.disk.crash();
  await sim.boot();
  expect([sim.store.totals(EVERYTHING), expected.count]).toEqual([expected, 199]);
  // Each file's index, and nothing else.
  expect(sim.disk.reads - reads).toBe(3);
});

test("a hole hides the older records under it, and neither compaction nor a restart erases that", async () => {
  const { sim, newer } = await storeWithTwoFiles();
  const [name, file] = newer;
  file.bytes[file.bytes.indexOf(keyOf(100))] ^= 1;
  const expectHidden = () => {
    const span = { start: keyOf(90), end: keyOf(110) };
    const { store } = sim;
    const calls = [
      () => store.get(keyOf(100)),
      () => store.latest(keyOf(100)),
      () => store.apply(keyOf(100), plain(3)),
      () => store.drop(keyOf(100)),
      () => store.scan(span, { limit: 100 }),
      () => store.scan(span, { limit: 100, reverse: true }),
      () => store.digest(span),
    ];
    for (const call of calls) expect(call).toThrow(UNAVAILABLE);
    expect([store.unguarded.get(keyOf(100)), store.get(keyOf(110))]).toEqual([plain(1), plain(2)]);
    expect(store.scan(span, { limit: 2 }).length).toBe(2);
  };
  expectHidden();
  await sim.scheduler.until(() => !sim.disk.files.has(name));
  expectHidden();
  sim.disk.crash();
  await sim.boot();
  expectHidden();
});

test.each([
  ["text", plain(2)],
  ["zeros", plain(2, "\0".repeat(20_000))],
])("a bad sector under %s becomes a hole, and its file is replaced", async (_, record) => {
  const { sim, newer } = await storeWithTwoFiles(record);
  const [name, file] = newer;
  file.badSectors.push(file.bytes.indexOf(keyOf(100)) + (record.length >> 1));
  expect(() => sim.store.get(keyOf(100))).toThrow(`cannot read its file ${name}`);
  await sim.scheduler.until(() => !sim.disk.files.has(name), 10_000);
  expect(() => sim.store.get(keyOf(100))).toThrow("damaged");
  expect(sim.store.get(keyOf(0)).equals(record)).toBe(true);
});

test("a read that fails once loses nothing", async () => {
  const { sim } = await storeWithTwoFiles();
  sim.disk.readErrorRate = 1;
  expect(() => sim.store.get(keyOf(100))).toThrow(UNAVAILABLE);
  await sim.scheduler.advance(5000);
  sim.disk.readErrorRate = 0;
  await sim.scheduler.advance(5000);
  expect([sim.store.get(keyOf(100)), sim.store.damage.findings.count]).toEqual([plain(2), 0]);
});

test("a span is not regained if more was lost since it settled", async () => {
  const { sim } = await storeWithTwoFiles();
  const { damage } = sim.store;
  const settled = await sim.scheduler.finish(damage.settle());
  sim.disk.named("sorted")[0][1].bytes[10] ^= 1;
  await sim.scheduler.finish(sim.store.verify());
  expect([await sim.scheduler.finish(damage.regain(EVERYTHING, settled)), damage.lost.length]).toEqual([false, 1]);
});

test.each([false, true])("a queue's head is read without wading through markers (reverse: %s)", async (reverse) => {
  const sim = await simulatedStore(1, { blockBytes: 200, leafItems: 16, firstFlushBytes: Infinity });
  await fill(sim, 6000).then(sim.flush);
  const keys = reverse ? positionsIn(sim.store).reverse() : positionsIn(sim.store);
  for (const key of keys.slice(0, 5000)) sim.store.drop(key);
  await sim.flush();
  const { reads } = sim.disk;
  expect(sim.store.scan(EVERYTHING, { limit: 1, reverse })[0].position).toBe(keys[5000]);
  expect([sim.store.usage.depth, sim.disk.reads - reads <= 4]).toEqual([2, true]);
});

test("writes that wait for a compaction with no room are refused for that, until there is room", async () => {
  const sim = await simulatedStore(1, { ...SMALL_LIMITS, maxDepth: 5, memtableBytes: 4000 });
  const { files } = sim.store.parts.catalog;
  files.freeBytes = () => 0;
  const writeSlowly = async () => {
    for (let i = 0; i < 1000; i++, await sim.scheduler.advance(20)) sim.store.apply(keyOf(i), plain(1));
  };
  await expect(writeSlowly()).rejects.toThrow("no room for a compaction");
  files.freeBytes = () => 2 ** 40;
  await sim.scheduler.until(() => sim.store.failure === undefined && !sim.store.parts.tree.sealed);
});
