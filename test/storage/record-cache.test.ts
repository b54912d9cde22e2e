import { expect, test } from "vitest";
import { fill, keyOf, simulatedStore } from "./fixtures.js";

test("the cache outlasts a short pause in the reads, and gives up its memory in a long one", async () => {
  const sim = await simulatedStore(1);
  await fill(sim, 40).then(sim.flush);
  const { cache } = sim.store.parts.tree;
  const diskReadsFor = (gets) => {
    const { reads } = sim.disk;
    for (let i = 0; i < gets; i++) sim.store.get(keyOf(1));
    return sim.disk.reads - reads;
  };
  diskReadsFor(10_000);
  cache.review();

  cache.review();
  expect(diskReadsFor(1)).toBe(0);
  cache.review();
  expect(diskReadsFor(1)).toBe(1);
});
