// Format 1, that of release 0.1.0, has three folders: `base`, `journal` and `state`. A migration only reads them.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { systemClock } from "../../base/clock.js";
import { hasCode, RingletError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import { ALL_POSITIONS } from "../entry.js";
import { RealFiles } from "../real-files.js";
import { Store } from "../store.js";
import { Base } from "./base.js";
import { damaged } from "./damaged.js";
import { framesOf, type OldJournal, unflushedJournals } from "./journals.js";
import { Loader } from "./loader.js";
import { readStates } from "./states.js";

const MIB = 1024 * 1024;
const REPORT_MS = 2000;
/** Beside the items, a store holds two journals, and a partition that is being compacted. */
const MAX_WORKING_BYTES = 384 * MIB;
/** Nothing is read twice, and no request waits, so small memtables cost little. */
const LIMITS = { cacheBytes: MIB, flushBytes: 32 * MIB, memtableBytes: 64 * MIB };

export interface Watcher {
  readonly log: Log;
  /** Hears each line on progress that is logged. */
  readonly onProgress?: ((message: string) => void) | undefined;
  /** Calls the migration off. */
  readonly signal?: AbortSignal | undefined;
}

/** Copies all that `directory` holds in format 1 to a new store, in the empty folder `target`. */
export async function migrate(directory: string, target: string, { log, onProgress, signal }: Watcher): Promise<void> {
  const say = (message: string): void => {
    log.info({ dir: directory }, message);
    onProgress?.(message);
  };
  const folder = (name: string): [string, string[]] => {
    const path = join(directory, name);
    return [path, existsSync(path) ? readdirSync(path) : []];
  };
  const states = readStates(...folder("state"));
  const base = new Base(join(directory, "base"));
  let store: Store | undefined;
  let reading = base.path;
  try {
    await base.open();
    const journals = unflushedJournals(...folder("journal"), base.checkpoint);
    const total = journals.reduce((sum, { bytes }) => sum + bytes, base.outline.bytes);
    const disk = new RealFiles(target);
    checkRoom(directory, total, disk.freeBytes());
    say(`Migrating ${mebibytes(total)} to storage format 2. It is safe to stop, and then begins again`);

    let [done, reportAt] = [0, systemClock.elapsed() + REPORT_MS];
    const advance = (bytes: number): void => {
      signal?.throwIfAborted();
      done += bytes;
      if (systemClock.elapsed() < reportAt) return;
      reportAt = systemClock.elapsed() + REPORT_MS;
      say(`Migrating to storage format 2: ${Math.floor((100 * done) / total)}%`);
    };
    store = await Store.open({ disk, clock: systemClock, log, limits: LIMITS });
    const loader = new Loader(store);
    for await (const entries of base.batches()) {
      await loader.load(entries, false);
      advance((entries.length * base.outline.bytes) / base.outline.items || 0);
    }
    await loader.finish();
    checkTotals(base, store);
    // Entries are whole records and drops, so they end in the same state however many of them the base had.
    for (const journal of journals) {
      reading = journal.path;
      await replay(journal, loader, advance);
    }
    for (const [name, bytes] of states) await store.writeState(name, bytes);
    await loader.finish();
    say("Migrating to storage format 2: 100%");
  } catch (error) {
    throw hasCode(error, "invalid") ? damaged(reading, "is damaged", error) : error;
  } finally {
    await Promise.all([base.close(), store?.close()]);
  }
}

async function replay(journal: OldJournal, loader: Loader, advance: (bytes: number) => void): Promise<void> {
  for (const { entries, bytes } of framesOf(journal)) {
    await loader.load(entries, true);
    advance(bytes);
  }
}

function checkRoom(directory: string, dataBytes: number, freeBytes: number): void {
  const needed = MIB + 1.1 * dataBytes + Math.min(2 * dataBytes, MAX_WORKING_BYTES);
  if (freeBytes >= needed) return;
  throw new RingletError(
    "unavailable",
    `Migrating ${directory} to storage format 2 needs ${mebibytes(needed)} of free space, and the disk has ` +
      `${Math.floor(freeBytes / MIB)} MiB. The data is as it was: free some space and start again`,
  );
}

/** LMDB has no checksums, and a bad page may only hide items. Copied as they are, the rest would pass for all. */
function checkTotals(base: Base, store: Store): void {
  const agrees = base.recorded.every((recorded) => {
    const { fingerprint, count, bytes } = store.digest(recorded);
    return fingerprint === recorded.fingerprint && count === recorded.count && bytes === recorded.bytes;
  });
  if (agrees && store.totals(ALL_POSITIONS).count === base.outline.items) return;
  throw damaged(base.path, "is damaged (its items differ from the totals that it records)");
}

function mebibytes(bytes: number): string {
  return `${Math.ceil(bytes / MIB)} MiB`;
}
