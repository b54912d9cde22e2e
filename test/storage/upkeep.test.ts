import { expect, test, vi } from "vitest";
import { systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { encodeSet } from "../../src/model/record.js";
import { EMPTY_SET } from "../../src/model/version-set.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { Store } from "../../src/storage/store.js";
import { fill, keyOf, plain, positionsIn, SMALL_LIMITS, simulatedStore, temporaryDirectory, text } from "./fixtures.js";
import { assertExact, contentsOf } from "./model.js";

const MINUTE = 60_000;
/** Small enough for a few megabytes to make many partitions, each of many Merkle leaves. */
const SCALED = {
  flushBytes: 256 * 1024,
  memtableBytes: 2 ** 24,
  partitionBytes: 512 * 1024,
  leafItems: 8,
  zerosAhead: 0,
};
const removals = {
  dropped: (sim, count) => sim.scheduler.finish(sim.store.dropSpan({ start: keyOf(count / 10), end: "l" })),
  purged: (sim, count) => {
    for (let i = 0; i < count; i++) if (i % 10 > 0) sim.store.drop(keyOf(i));
  },
};

test.each([
  ["dropped", 2000, 500],
  ["purged", 2000, 500],
  ["dropped", 100, 40_000],
  ["purged", 100, 40_000],
])("%s items give their space back within a minute: %i of %i bytes", async (way, count, bytes) => {
  const sim = await simulatedStore(1, SCALED);
  await fill(sim, count, plain(1, "x".repeat(bytes)));
  await sim.scheduler.advance(MINUTE);
  const before = sim.disk.bytes;
  await removals[way](sim, count);
  await sim.scheduler.until(() => sim.disk.bytes < before / 5, MINUTE);
  expect(positionsIn(sim.store).length).toBe(count / 10);

  // And then it rests.
  await sim.scheduler.advance(MINUTE);
  sim.disk.beforeChange = vi.fn();
  await sim.scheduler.advance(5 * MINUTE);
  expect(sim.disk.beforeChange).not.toHaveBeenCalled();
});

test("only the first flush after a start comes early", async () => {
  const sim = await simulatedStore(1, { firstFlushBytes: 2000 });
  for (const files of [1, 2]) {
    await fill(sim, 100, plain(files));
    expect(sim.disk.named("sorted").length).toBe(files);
    await fill(sim, 500, plain(files, "again"));
    expect(sim.disk.named("sorted").length).toBe(files);
    await sim.boot();
  }
});

const harms = {
  changed: (disk, name) => (disk.files.get(name).bytes[5] ^= 1),
  "cut short": (disk, name) => disk.files.get(name).damage((bytes) => bytes.subarray(0, 10)),
  unreadable: (disk, name) => disk.files.get(name).badSectors.push(5),
  deleted: (disk, name) => disk.files.delete(name),
};
const KINDS = ["manifest", "manifest.copy", ".state", ".state.copy", ".digests", ".journal", ".sorted"];

test.each(KINDS.flatMap((kind) => Object.keys(harms).map((harm) => [kind, harm])))(
  "the scrub finds and replaces a %s file that is %s",
  async (kind, harm) => {
    const sim = await simulatedStore(1, { blockBytes: 200 });
    await sim.scheduler.finish(sim.store.writeState("map", Buffer.from("a map of the ring")));
    await fill(sim, 40).then(sim.flush);
    await fill(sim, 5, plain(2));
    const model = contentsOf(sim.store);
    const name = [...sim.disk.files.keys()].find((name) => name.endsWith(kind));
    harms[harm](sim.disk, name);
    await sim.scheduler.advance(MINUTE);
    expect(sim.store.damage.findings.latest.map(({ path }) => path)).toEqual([`a/${name}`]);

    sim.disk.crash();
    await sim.boot();
    await sim.scheduler.finish(sim.store.verify());
    expect(sim.store.damage.findings.count).toBe(0);
    // All else is in memory too, or can be read through the open file.
    if (kind === ".sorted" && harm !== "deleted") expect(sim.store.damage.lost[0].cause).toContain(name);
    else assertExact(sim.store, model, sim.random);
  },
);

test.each(["open", "closed"])("a file whose index is damaged while the store is %s loses nothing", async (when) => {
  const sim = await simulatedStore(1, { blockBytes: 200 });
  await fill(sim, 40).then(sim.flush);
  const model = contentsOf(sim.store);
  const [[name, { bytes }]] = sim.disk.named("sorted");
  bytes[bytes.length - 1] ^= 1;
  if (when === "closed") await sim.boot();
  await sim.scheduler.until(() => !sim.disk.files.has(name));
  assertExact(sim.store, model, sim.random);
});

test("a store that closes at any step of its flushes and compactions logs no trouble, and opens whole", async () => {
  for (let afterMs = 0; afterMs < 40; afterMs += 0.7) {
    const sim = await simulatedStore(1, SMALL_LIMITS);
    const logged = [];
    const note = (_, message) => logged.push(message);
    sim.log = { ...silentLog, warn: note, error: note };
    await sim.boot();
    for (let i = 0; i < 80; i++) {
      sim.store.apply(keyOf(i), plain(1));
      if (i % 20 === 19) await (i < 60 ? sim.flush() : sim.scheduler.advance(afterMs));
    }
    await sim.close();
    await sim.scheduler.advance(2000);
    await sim.boot();
    expect([positionsIn(sim.store).length, logged]).toEqual([80, []]);
  }
});

test.runIf(process.env.STORE_SEEDS)("a record of 256 MiB is replayed, flushed, compacted and dropped", async () => {
  const path = temporaryDirectory();
  const open = async () => Store.open({ disk: await openDataDirectory(path), clock: systemClock, log: silentLog });
  const content = text(Buffer.alloc(2 ** 20, "abc"));
  const dots = Array.from({ length: 256 }, (_, at) => ({ actor: at + 1, counter: 1, time: at + 1 }));
  const versions = dots.map((dot) => ({ stamp: { time: dot.actor, origin: 1 }, dot, content }));
  const record = encodeSet({ context: { ...EMPTY_SET.context, vector: dots }, versions });
  let store = await open();
  store.apply("b", record);
  await store.close();
  store = await open();
  await store.flush();
  for (const position of ["a", "c"]) store.apply(position, plain(1));
  await store.flush();
  await vi.waitUntil(() => store.usage.depth === 1, 50_000);
  expect([record.equals(store.peek("b")), (await store.verify()).findings]).toEqual([true, []]);
  await store.dropSpan({ start: "b", end: "c" });
  await vi.waitUntil(() => store.usage.bytes < 10_000, 50_000);
  await store.close();
});
