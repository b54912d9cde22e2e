import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { Store } from "../../src/storage/store.js";
import { lossOfAll, plain, positionsIn, simulatedStore, soundFramesOf, temporaryDirectory } from "./fixtures.js";

const endOfFrames = ({ bytes }, file = 1) => Buffer.concat(soundFramesOf(bytes, file)).length;

async function storeWithFrames(count, limits = { zerosAhead: 2048 }) {
  const sim = await simulatedStore(1, limits);
  for (let i = 0; i < count; i++) {
    sim.store.apply(`k${i}`, plain(1));
    await sim.sync();
  }
  sim.log = { ...silentLog, warn: vi.fn() };
  const file = sim.journal();
  return { sim, file, frames: soundFramesOf(file.bytes), end: endOfFrames(file) };
}

test("small frames overwrite zeros, which are gone before a later file exists and after a clean stop", async () => {
  const { sim, file, frames, end } = await storeWithFrames(3, { zerosAhead: 2048, flushBytes: 1000 });
  expect([frames.length, file.length]).toEqual([3, frames[0].length + 2048]);
  sim.store.apply("large", plain(1, "x".repeat(1000)));
  await sim.scheduler.until(() => sim.journal() !== file);
  expect(endOfFrames(file)).toBe(file.length);
  expect(file.length).toBeGreaterThan(end + 1000);
  await sim.scheduler.finish(sim.store.close());
  expect(endOfFrames(sim.journal(), 2)).toBe(sim.journal().length);
});

test("after a failed write, a file grows by its frames alone, as the disk may have no room for more", async () => {
  const { sim, file } = await storeWithFrames(1);
  sim.disk.full = true;
  sim.store.apply("a", plain(1));
  await expect(sim.sync()).rejects.toThrow("ENOSPC");
  sim.disk.full = false;
  await sim.scheduler.advance(1000);
  sim.store.apply("a", plain(1));
  await sim.sync();
  expect(endOfFrames(file)).toBe(file.length);
});

test("a bad byte among zeros or in the last frame is trimmed with a warning, and one before it is a loss", async () => {
  const { frames, end } = await storeWithFrames(3);
  for (let at = 0; at < end + 20; at++) {
    const { sim, file } = await storeWithFrames(3);
    file.bytes[at] ^= 0x40;
    await sim.boot();
    if (at < end - frames[2].length) expect(sim.store.damage.lost).toEqual(lossOfAll("is damaged"));
    else {
      expect([positionsIn(sim.store).length, sim.log.warn.mock.calls.length]).toEqual([at < end ? 2 : 3, 1]);
    }
  }
});

test.each([0, 5])("frames that the disk zeroed after the first %i do not pass for zeros ahead", async (kept) => {
  const { sim, file, frames } = await storeWithFrames(10);
  await sim.scheduler.finish(sim.store.close());
  file.bytes.fill(0, kept * frames[0].length);
  await sim.boot();
  expect(sim.store.damage.lost).toEqual(lossOfAll(`is damaged at offset ${kept * frames[0].length}`));
  expect(positionsIn(sim.store.unguarded).length).toBe(kept);
});

test("nor do frames on a bad sector", async () => {
  const { sim, file, frames } = await storeWithFrames(10);
  file.badSectors.push(9 * frames[0].length);
  await sim.boot();
  expect(sim.store.damage.lost).toEqual(lossOfAll("1.journal is damaged"));
});

test("a store that was killed with zeros ahead opens whole and without a warning, and so does it the next time", async () => {
  const log = { ...silentLog, warn: vi.fn() };
  const written = [];
  let path = temporaryDirectory();
  for (const position of ["a", "b", "c"]) {
    const store = await Store.open({ disk: await openDataDirectory(path), clock: systemClock, log });
    expect(positionsIn(store)).toEqual(written);
    store.apply(position, plain(1));
    written.push(position);
    await store.sync();
    const asKilled = join(temporaryDirectory(), "copy");
    cpSync(path, asKilled, { recursive: true });
    await store.close();
    path = asKilled;
  }
  expect(log.warn).not.toHaveBeenCalled();
});
