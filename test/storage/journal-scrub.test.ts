import { expect, test } from "vitest";
import { framesIn } from "../../src/storage/frame.js";
import { damageInJournal } from "../../src/storage/read-through.js";
import { keyOf, plain, simulatedStore } from "./fixtures.js";

/** Its frames are shorter and longer than each slice below. */
async function storeWithFrames() {
  const sim = await simulatedStore(1, { zerosAhead: 0 });
  for (const [at, bytes] of [1, 300, 5, 5, 90, 700, 2].entries()) {
    sim.store.apply(keyOf(at), plain(1, "x".repeat(bytes)));
    await sim.sync();
  }
  const { bytes } = sim.journal();
  const frames = [...framesIn(bytes, 1)];
  const length = frames.reduce((sum, frame) => sum + frame.length, 0);
  const pauses = [];
  const pause = async (checked) => void pauses.push(checked);
  const damagedAt = (sliceBytes) =>
    sim.scheduler.finish(damageInJournal(sim.store.parts.catalog.files, 1, length, sliceBytes, pause));
  return { sim, bytes, frames, length, pauses, damagedAt };
}

test.each([1, 17, 64, 200, 5000])(
  "in slices of %i bytes, a journal is sound up to its first bad frame",
  async (slice) => {
    const { bytes, frames, length, pauses, damagedAt } = await storeWithFrames();
    expect([frames.length, await damagedAt(slice)]).toEqual([7, undefined]);
    expect(pauses.reduce((sum, checked) => sum + checked)).toBe(length);
    expect(Math.max(...pauses)).toBeLessThanOrEqual(Math.max(slice, ...frames.map((frame) => frame.length)));

    for (let at = 0; at < length; at += 7) {
      bytes[at] ^= 1;
      expect(await damagedAt(slice)).toBe(frames.findLast(({ offset }) => offset <= at).offset);
      bytes[at] ^= 1;
    }
  },
);

test("a journal that is cut short is sound up to the frame that was cut", async () => {
  const { sim, frames, damagedAt } = await storeWithFrames();
  for (const { offset, length } of frames.toReversed()) {
    for (const end of [offset + length - 1, offset + 3, offset]) {
      sim.journal().damage((bytes) => bytes.subarray(0, end));
      expect(await damagedAt(64)).toBe(offset);
    }
  }
});

test.each([
  ["text", "x", 20_000],
  ["a value of zeros", "\0", 20_000],
  ["the zeros after the last frame", "x", 100_000],
])("a bad sector under %s is found, so that a restart loses nothing", async (_, letter, offset) => {
  const sim = await simulatedStore(1);
  const records = [plain(1), plain(1, letter.repeat(40_000))];
  for (const [at, record] of records.entries()) {
    sim.store.apply(keyOf(at), record);
    await sim.sync();
  }
  sim.journal().badSectors.push(offset);

  const { findings } = await sim.scheduler.finish(sim.store.verify());
  expect(findings).toMatchObject([{ problem: expect.stringContaining("is damaged at offset") }]);
  await sim.scheduler.advance(10_000);
  await sim.boot();
  expect(sim.store.parts.tree.losses.spans).toEqual([]);
  expect(records.map((_, at) => sim.store.get(keyOf(at)))).toEqual(records);
});
