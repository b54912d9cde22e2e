import { NO_BYTES, Reader, Writer } from "../base/bytes.js";
import type { Clock, Timer } from "../base/clock.js";
import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { Position } from "../ring/position.js";
import type { Base, Disk, TableChanges } from "./disk.js";
import { type Pace, paceOf, restMs } from "./flush-pace.js";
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
  readonly sweptTo: Position;
}

/** `undefined` before the first flush. */
export function readCheckpoint(base: Base): Checkpoint | undefined {
  const bytes = base.meta.peek(CHECKPOINT_KEY);
  const reader = bytes && new Reader(bytes);
  return reader && { file: reader.whole(), sweptTo: reader.rest().toString("latin1") };
}

function encodeCheckpoint({ file, sweptTo }: Checkpoint): Buffer {
  return new Writer().f64(file).rest(Buffer.from(sweptTo, "latin1")).finish();
}

/** One commit: whole segments, each with its sums, so that the base's sums always describe the base's items. */
interface Slice {
  readonly segments: MerkleLeaf[];
  readonly items: TableChanges;
  readonly meta: TableChanges;
  /** Where the next slice starts, unless this is the last. */
  readonly next: Position | undefined;
}

/** Moves the sealed layer to the base in one ordered sweep, a slice at a time, and then deletes its journal file. */
export class Flusher {
  failure: string | undefined;
  private running: Promise<void> | undefined;
  private retry: Timer | undefined;
  private stopped = false;

  constructor(
    private readonly disk: Disk,
    private readonly synced: SyncedItems,
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly sliceItems: number,
    /** The active layer's weight, as a part of that at which it is sealed. */
    private readonly fill: () => number,
    private readonly onFlushed: () => void,
  ) {}

  startIfDue(): void {
    const { memtables, isCounted } = this.synced;
    if (!this.running && !this.stopped && memtables.sealed && isCounted) this.running = this.sweep(this.cut(""));
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.retry?.cancel();
    await this.running;
  }

  private async sweep(first: Slice): Promise<void> {
    const { memtables } = this.synced;
    let slice = first;
    for (let began = this.clock.elapsed(); await this.commit(slice); ) {
      const { next } = slice;
      if (next !== undefined && this.paceAt(next).rests) {
        this.retry = this.clock.after(restMs(this.clock.elapsed() - began), () => {
          this.running = this.sweep(this.cut(next));
        });
        return;
      }
      if (next !== undefined) {
        began = this.clock.elapsed();
        slice = this.cut(next);
        continue;
      }
      // The checkpoint has passed this file, so if it stays, it is ignored and the next start removes it.
      await this.disk.journals.remove(memtables.active.file - 1).catch((error: unknown) => {
        this.log.warn({ error: messageOf(error) }, "Cannot remove a flushed journal file");
      });
      memtables.release();
      this.running = undefined;
      this.onFlushed();
      return;
    }
  }

  /** Returns whether to go on. */
  private async commit(slice: Slice): Promise<boolean> {
    try {
      await this.disk.base.commit(slice.items, slice.meta);
    } catch (error) {
      if (!this.failure)
        this.log.error({ error: messageOf(error) }, "Cannot flush to disk; the journal keeps the writes");
      this.failure = messageOf(error);
      if (this.stopped) return false;
      // The very same slice: the segments are already marked as if it were in the base.
      this.retry = this.clock.after(RETRY_MS, () => {
        this.running = this.sweep(slice);
      });
      return false;
    }
    if (this.failure) this.log.info({}, "Flushing to disk works again");
    this.failure = undefined;
    for (const segment of slice.segments) segment.endFlush();
    return !this.stopped;
  }

  private paceAt(position: Position): Pace {
    const { segments } = this.synced;
    return paceOf(this.fill(), segments.indexOf(position) / segments.length);
  }

  private cut(from: Position): Slice {
    const { synced } = this;
    const { segments: all, memtables } = synced;
    const segments: MerkleLeaf[] = [];
    const items: TableChanges = [];
    const meta: TableChanges = [];
    let index = all.indexOf(from);
    if (synced.mayJoinPrevious(all.at(index))) index--;
    // A new segment's items are still counted in an earlier entry, which must be rewritten with it.
    while (!all.at(index).stored) index--;
    const size = this.sliceItems * this.paceAt(from).slices;
    for (let room = size; index < all.length && (room > 0 || all.at(index).start <= from); index++) {
      const segment = all.at(index);
      const following = all.after(index);
      const joins = synced.mayJoinPrevious(segment) && segments.length > 0;
      if (!segment.changed && !joins && !(following && synced.mayJoinPrevious(following))) continue;
      room -= 1 + this.collect(segment, items);
      if (joins) {
        all.at(index - 1).absorb(memtables, segment);
        meta.push([LEAF_PREFIX + segment.start, undefined]);
        all.remove(index--);
      } else segments.push(segment);
    }
    for (const segment of segments) {
      meta.push([LEAF_PREFIX + segment.start, segment.sums.encode()]);
      segment.beginFlush(memtables);
    }
    const next = all.after(index - 1);
    const { file } = memtables.active;
    meta.push([
      CHECKPOINT_KEY,
      encodeCheckpoint(next ? { file: file - 1, sweptTo: next.start } : { file, sweptTo: "" }),
    ]);
    if (next && !next.stored) {
      // The entry that covered what follows has just been narrowed.
      meta.push([LEAF_PREFIX + next.start, NO_BYTES]);
      next.stored = true;
    }
    return { segments, items, meta, next: next?.start };
  }

  /** Returns how much of a slice it took. */
  private collect(segment: MerkleLeaf, items: TableChanges): number {
    let taken = 0;
    for (const position of segment.dirtyPositions(this.synced.memtables)) {
      const record = this.synced.memtables.get(position);
      if (record !== undefined) items.push([position, record ?? undefined]);
      taken += 1 + (record?.length ?? 0) / BYTES_PER_ITEM;
    }
    return taken;
  }
}
