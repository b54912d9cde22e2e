// A peer whose every read of a sorted file takes 1 ms once its parent says so, with a store far larger than its memory.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { silentLog } from "../src/base/log.js";
import { tuneGarbageCollection } from "../src/cli/garbage-collection.js";
import { startPeer } from "../src/server/start-peer.js";
import type { File } from "../src/storage/files.js";
import { READS_AT_ONCE, RealFiles } from "../src/storage/real-files.js";
import { DEFAULT_LIMITS } from "../src/storage/store-limits.js";

/** Since the last report. */
export interface PeerReport {
  readonly longestTurnMs: number;
  readonly suspicions: number;
  readonly reads: number;
  readonly readMs: number;
}

const READ_MS = 1;
const MIB = 1024 * 1024;

let isSlow = false;
let counts = { suspicions: 0, reads: 0, readMs: 0 };
const neverSet = new Int32Array(new SharedArrayBuffer(4));
const waiting: (() => void)[] = [];
let freeSlots = READS_AT_ONCE;

function noteRead(began: number): void {
  counts.reads++;
  counts.readMs += performance.now() - began;
}

function holdThread(): void {
  const began = performance.now();
  Atomics.wait(neverSet, 0, 0, READ_MS);
  noteRead(began);
}

async function holdSlot(): Promise<void> {
  if (freeSlots > 0) freeSlots--;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  const began = performance.now();
  await sleep(READ_MS);
  // Timers count whole milliseconds, and may fire early.
  while (performance.now() - began < READ_MS) await nextTurn();
  noteRead(began);
  const next = waiting.shift();
  if (next) next();
  else freeSlots++;
}

function slowed<Opened extends File | undefined>(name: string, file: Opened): Opened {
  if (!file || !name.endsWith(".sorted")) return file;
  const readSync: File["readSync"] = (...extent) => {
    if (isSlow) holdThread();
    return file.readSync(...extent);
  };
  const read: File["read"] = async (...extent) => {
    if (isSlow) await holdSlot();
    return file.read(...extent);
  };
  return { ...file, readSync, read };
}

const { open, create } = RealFiles.prototype;
RealFiles.prototype.open = async function (name) {
  return slowed(name, await open.call(this, name));
};
RealFiles.prototype.create = async function (name) {
  return slowed(name, await create.call(this, name));
};
Object.assign(DEFAULT_LIMITS, { flushBytes: MIB, cacheBytes: MIB });

const debug = (_: object, message: string): void => {
  if (message === "A peer is suspect") counts.suspicions++;
};
process.once("disconnect", () => process.exit());
await startPeer({ ...JSON.parse(process.argv[2] as string), log: { ...silentLog, debug } });
tuneGarbageCollection();
const delays = monitorEventLoopDelay({ resolution: 1 });
delays.enable();
process.on("message", () => {
  process.send?.({ ...counts, longestTurnMs: delays.max / 1e6 } satisfies PeerReport);
  isSlow = true;
  counts = { suspicions: 0, reads: 0, readMs: 0 };
  delays.reset();
});
process.send?.("serving");
