import { expect, test } from "vitest";
import { fill, keyOf, plain, SMALL_LIMITS, simulatedStore, UNAVAILABLE } from "./fixtures.js";
import { contentsOf, writeAtRandom } from "./model.js";

test("each snapshot holds what was applied before it, synced or not, whatever follows", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  const { store, random, scheduler } = sim;
  const model = new Map();
  const taken = [];
  for (let step = 1; step <= 600; step++) {
    writeAtRandom(store, model, random, step);
    if (step % 23 === 0) taken.push([store.snapshot(), new Map(model)]);
    if (random() < 0.3) await scheduler.advance(random() * 3);
  }
  await scheduler.advance(60_000);
  for (const [snapshot, expected] of taken) expect(contentsOf(await snapshot)).toEqual(expected);

  const filesOnDisk = () => sim.disk.named("sorted").length + sim.disk.named("journal").length;
  expect(filesOnDisk()).toBeGreaterThan(store.usage.files);
  for (const [snapshot] of taken) (await snapshot).release();
  await scheduler.until(() => filesOnDisk() === store.usage.files);
  expect(contentsOf(store)).toEqual(model);
});

test("a snapshot of writes that the disk refuses fails, and pins nothing", async () => {
  const sim = await simulatedStore(1, SMALL_LIMITS);
  await fill(sim, 100);
  sim.disk.full = true;
  sim.store.apply("a", plain(1));
  await expect(sim.scheduler.finish(sim.store.snapshot())).rejects.toThrow("ENOSPC");
  expect(new Set([...sim.store.parts.tree.version.files].map(({ pins }) => pins))).toEqual(new Set([0]));
});

test("a snapshot refuses what was lost before it or fails after it, even once the store is mended", async () => {
  const sim = await simulatedStore(1, { blockBytes: 200 });
  const { store, scheduler } = sim;
  await fill(sim, 200).then(sim.flush);
  const before = await scheduler.finish(store.snapshot());
  const [[, { bytes }]] = sim.disk.named("sorted");
  bytes[bytes.indexOf(keyOf(100))] ^= 1;
  const span = { start: keyOf(90), end: keyOf(110) };
  expect(() => before.scan(span, { limit: 100 })).toThrow(UNAVAILABLE);

  const settled = await scheduler.finish(store.damage.settle());
  const during = await scheduler.finish(store.snapshot());
  for (let i = 90; i < 110; i++) store.unguarded.apply(keyOf(i), plain(1));
  await scheduler.finish(store.damage.regain(span, settled));
  expect(contentsOf(await scheduler.finish(store.snapshot())).size).toBe(200);
  for (const snapshot of [before, during]) {
    expect(() => snapshot.scan(span, { limit: 100 })).toThrow(UNAVAILABLE);
    expect(snapshot.scan({ start: "", end: keyOf(90) }, { limit: 100 }).length).toBe(90);
  }
});
