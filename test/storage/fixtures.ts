import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { silentLog } from "../../src/base/log.js";
import { seededRandom } from "../../src/base/random.js";
import { NEVER } from "../../src/model/content.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { ALL_POSITIONS } from "../../src/storage/entry.js";
import { Store } from "../../src/storage/store.js";
import { SimDisk } from "../sim/disk.js";
import { Scheduler, SimProcess } from "../sim/scheduler.js";

export const EVERYTHING = ALL_POSITIONS;
export const SMALL_LIMITS = {
  flushBytes: 800,
  cacheBytes: 800,
  blockBytes: 200,
  partitionBytes: 3000,
  sliceBytes: 512,
  sliceItems: 6,
  leafItems: 4,
  zerosAhead: 2048,
};

export const text = (value, expiresAt = NEVER) => ({ kind: "text", expiresAt, bytes: Buffer.from(value) });
export const plain = (time, value = "v", expiresAt = NEVER) =>
  encodeOverwrite({ time, origin: 1 }, text(value, expiresAt));
export const positionsIn = (store) => store.scan(EVERYTHING, { limit: Infinity }).map(({ position }) => position);

export function temporaryDirectory() {
  const path = mkdtempSync(join(tmpdir(), "ringlet-storage-"));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** A store on a simulated disk, which can be killed and booted again. */
export async function simulatedStore(seed, limits = {}, disk = undefined) {
  const random = seededRandom(seed);
  const scheduler = new Scheduler();
  const sim = {
    random,
    scheduler,
    disk: disk ?? new SimDisk(random),
    process: undefined,
    store: undefined,
    log: silentLog,
    sync: () => scheduler.finish(sim.store.sync()),
    async boot() {
      sim.process?.kill();
      sim.process = new SimProcess(scheduler, "a");
      const options = { disk: sim.disk.mount(sim.process), clock: sim.process, log: sim.log, limits, random };
      sim.store = await scheduler.finish(Store.open(options));
    },
  };
  await sim.boot();
  return sim;
}
