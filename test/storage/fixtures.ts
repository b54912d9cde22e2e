import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { silentLog } from "../../src/base/log.js";
import { seededRandom } from "../../src/base/random.js";
import { NEVER } from "../../src/model/content.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { ALL_POSITIONS } from "../../src/storage/entry.js";
import { framesIn } from "../../src/storage/frame.js";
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

export const UNAVAILABLE = expect.objectContaining({ code: "unavailable" });
export const lossOfAll = (cause) => [{ ...EVERYTHING, cause: expect.stringContaining(cause) }];
export const soundFramesOf = (bytes, file = 1) => [...framesIn(bytes, file)].flatMap((frame) => frame.bytes ?? []);
export const keyOf = (number) => `k${1000 + number}`;

/** Writes the keys from `keyOf(0)` on, and gives flushes and compactions time to end. */
export async function fill(sim, count, record = plain(1)) {
  for (let i = 0; i < count; i++) {
    sim.store.apply(keyOf(i), record);
    if (i % 20 === 19) await sim.sync();
  }
  await sim.scheduler.advance(1000);
}

/** `STORE_SEEDS=20 npx vitest run test/storage` runs 20 times as many seeds. STORE_FROM is the first. */
export async function forSeeds(count, run) {
  const first = Number(process.env.STORE_FROM ?? 1);
  for (let seed = first; seed < first + count * Number(process.env.STORE_SEEDS ?? 1); seed++) {
    await run(seed).catch((error) => {
      throw new Error(`Seed ${seed}: ${error.message}`, { cause: error });
    });
  }
}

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
    close: () => scheduler.finish(sim.store.close()),
    /** The newest journal file. */
    journal: () => sim.disk.named("journal").at(-1)[1],
    flush: () => scheduler.finish(sim.store.flush()).then(() => scheduler.until(() => !sim.store.parts.tree.sealed)),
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
