import { BackgroundTask } from "../base/background-task.js";
import { NO_BYTES, Reader, Writer } from "../base/bytes.js";
import { type Clock, StoppableClock, sleep } from "../base/clock.js";
import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { SpareTime } from "../base/spare-time.js";
import type { Position } from "../ring/position.js";
import type { Base, Disk, TableChanges } from "./disk.js";
import { type Pace, paceOf } from "./flush-pace.js";
import type { MerkleLeaf } from "./merkle-leaf.js";
import { LEAF_PREFIX, type SyncedItems } from "./synced-items.js";

const CHECKPOINT_KEY = "checkpoint";
const RETRY_MS = 1000;
/** A record counts towards a slice as one more item for each this many bytes. */
const BYTES_PER_ITEM = 4096;

/** How much of the journal the base has. */
export interface Checkpoint {
  /** The first file that it may lack anything of. */
  readonly file: number;
  /** It has all that this file holds below this position. */
  readonly flushedTo: Position;
}

/** `undefined` before the first flush. */
export function readCheckpoint(base: Base): Checkpoint | undefined {
  const bytes = base.meta.peek(CHECKPOINT_KEY);
  const reader = bytes && new Reader(bytes);
  return reader && { file: reader.whole(), flushedTo: reader.rest().toString("latin1") };
}

function encodeCheckpoint({ file, flushedTo }: Checkpoint): Buffer {
  return new Writer().f64(file).rest(Buffer.from(flushedTo, "latin1")).finish();
}

/** One commit: whole leaves, each with its digest, so that the base's digest always describe the base's items. */
interface Slice {
  readonly leaves: MerkleLeaf[];
  readonly items: TableChanges;
  readonly meta: TableChanges;
  /** Where the next slice starts, unless this is the last. */
  readonly next: Position | undefined;
}

/** Moves the sealed memtable to the base in one ordered flush, a slice at a time, and then deletes its journal file. */
export class Flusher {
  failure: string | undefined;
  private readonly clock: StoppableClock;
  /** The latest call to the disk, which must end before the disk is closed. */
  private writing: Promise<void> | undefined;
  private isFlushing = false;
  private stopped = false;

  constructor(
    private readonly disk: Disk,
    private readonly synced: SyncedItems,
    clock: Clock,
    private readonly log: Log,
    private readonly spareTime: SpareTime,
    private readonly sliceItems: number,
    /** The active memtable's weight, as a part of that at which it is sealed. */
    private readonly fill: () => number,
    private readonly onFlushed: () => void,
  ) {
    this.clock = new StoppableClock(clock);
  }

  startIfDue(): void {
    const { memtables, isCounted } = this.synced;
    if (this.isFlushing || this.stopped || !memtables.sealed || !isCounted) return;
    const first = this.cut("");
    this.isFlushing = true;
    void this.flush(first);
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.clock.stop();
    await this.writing?.catch(() => {});
  }

  private async flush(first: Slice): Promise<void> {
    const { clock, log, spareTime } = this;
    const { memtables } = this.synced;
    for (let slice = first, began = clock.elapsed(); ; ) {
      // Cutting a slice marks its leaves as if it were in the base, so a retry must commit the very same one.
      const commit = (): Promise<void> => (this.writing = this.commit(slice));
      await BackgroundTask.untilDone({ clock, log }, "flush", commit, () => RETRY_MS);
      if (this.stopped) return;
      if (slice.next === undefined) break;
      if (this.paceAt(slice.next).rests) await sleep(clock, spareTime.report("flush", began));
      began = clock.elapsed();
      slice = this.cut(slice.next);
    }
    // The checkpoint has passed this file, so if it stays, it is ignored and the next start removes it.
    this.writing = this.disk.journals.remove(memtables.active.file - 1).catch((error: unknown) => {
      log.warn({ error: messageOf(error) }, "Cannot remove a flushed journal file");
    });
    await this.writing;
    memtables.release();
    this.isFlushing = false;
    this.onFlushed();
  }

  private async commit(slice: Slice): Promise<void> {
    try {
      await this.disk.base.commit(slice.items, slice.meta);
    } catch (error) {
      if (!this.failure)
        this.log.error({ error: messageOf(error) }, "Cannot flush to disk; the journal keeps the writes");
      this.failure = messageOf(error);
      throw error;
    }
    if (this.failure) this.log.info({}, "Flushing to disk works again");
    this.failure = undefined;
    for (const leaf of slice.leaves) leaf.endFlush();
  }

  private paceAt(position: Position): Pace {
    const { leaves } = this.synced;
    return paceOf(this.fill(), leaves.indexOf(position) / leaves.length);
  }

  private cut(from: Position): Slice {
    const { synced } = this;
    const { leaves: all, memtables } = synced;
    const leaves: MerkleLeaf[] = [];
    const items: TableChanges = [];
    const meta: TableChanges = [];
    let index = all.indexOf(from);
    if (synced.mayJoinPrevious(all.at(index))) index--;
    // A new leaf's items are still counted in an earlier entry, which must be rewritten with it.
    while (!all.at(index).stored) index--;
    const size = this.sliceItems * this.paceAt(from).slices;
    for (let room = size; index < all.length && (room > 0 || all.at(index).start <= from); index++) {
      const leaf = all.at(index);
      const following = all.after(index);
      const joins = synced.mayJoinPrevious(leaf) && leaves.length > 0;
      if (!leaf.changed && !joins && !(following && synced.mayJoinPrevious(following))) continue;
      room -= 1 + this.collect(leaf, items);
      if (joins) {
        all.at(index - 1).absorb(memtables, leaf);
        meta.push([LEAF_PREFIX + leaf.start, undefined]);
        all.remove(index--);
      } else leaves.push(leaf);
    }
    for (const leaf of leaves) {
      meta.push([LEAF_PREFIX + leaf.start, leaf.digest.encode()]);
      leaf.beginFlush(memtables);
    }
    const next = all.after(index - 1);
    const { file } = memtables.active;
    meta.push([
      CHECKPOINT_KEY,
      encodeCheckpoint(next ? { file: file - 1, flushedTo: next.start } : { file, flushedTo: "" }),
    ]);
    if (next && !next.stored) {
      // The entry that covered what follows has just been narrowed.
      meta.push([LEAF_PREFIX + next.start, NO_BYTES]);
      next.stored = true;
    }
    return { leaves, items, meta, next: next?.start };
  }

  /** Returns how much of a slice it took. */
  private collect(leaf: MerkleLeaf, items: TableChanges): number {
    let taken = 0;
    for (const position of leaf.dirtyPositions(this.synced.memtables)) {
      const record = this.synced.memtables.get(position);
      if (record !== undefined) items.push([position, record ?? undefined]);
      taken += 1 + (record?.length ?? 0) / BYTES_PER_ITEM;
    }
    return taken;
  }
}
