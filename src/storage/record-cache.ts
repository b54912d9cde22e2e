import type { Position } from "../ring/position.js";
import { bloomHash } from "./bloom.js";
import { entryOf, Key, type Lookup, lendKey } from "./entry.js";
import type { EntryTable } from "./entry-table.js";
import type { ReadTimer } from "./read-timer.js";
import type { Version } from "./version.js";

/** Beside the copying of a larger record, its lookup costs little. */
const MAX_OFFERED_BYTES = 2048;

/** A cache that is not worth its memory keeps this part of it, for the hottest keys and to notice when that changes. */
const SHRUNK_SHARE = 1 / 16;
/** Below this share of hits, asking and filling a large cache takes longer than the reads that it saves. */
const MIN_HIT_RATE = 1 / 10;
/** With fewer lookups than this between reviews, a large cache saves less than a thousandth of a core. */
const FEW_LOOKUPS = 5000;
/** It gives up its memory after this many such reviews in a row. Taking memory again sets off full garbage collections. */
const QUIET_REVIEWS = 2;

/** What the sorted files hold for the keys that were read lately. Compaction changes none of that, but a flush does. */
export class RecordCache {
  /** Since the last review. */
  private lookups = 0;
  private hits = 0;
  private quietReviews = 0;
  /** Of `maxWeight`, for the records that are offered. */
  private share = 1;
  private readonly fetching = new Map<Position, Promise<void>>();
  private clears = 0;

  constructor(
    private readonly maxWeight: number,
    private readonly timer: ReadTimer,
    private entries: EntryTable,
  ) {}

  get(key: Key): Lookup {
    const record = this.entries.get(key);
    this.lookups++;
    if (record !== undefined) this.hits++;
    return record;
  }

  prefetch(hashes: readonly number[]): void {
    this.entries.prefetch(hashes);
  }

  /** A full cache takes nothing. Making room each time would cost a store far larger than it a copy for every read. */
  offer(position: Position, record: Lookup): void {
    if (!this.isFull && (record?.length ?? 0) <= MAX_OFFERED_BYTES) this.add(position, record);
  }

  /** Brings a key into the cache. It never fails, since the lookup that follows will meet the same trouble. */
  fetch(position: Position, version: Version): Promise<void> {
    let fetched = this.fetching.get(position);
    if (!fetched) {
      const end = (): void => void this.fetching.delete(position);
      fetched = this.load(position, version).then(end, end);
      this.fetching.set(position, fetched);
    }
    return fetched;
  }

  clear(): void {
    this.clears++;
    this.entries.clear();
  }

  /**
   * For the end of a flush, after which the files say just what the flushed entries do. Keys that were written lately
   * are likely to be used again, so those entries become the cache if they fit. Returns a table that is now unused.
   */
  replaceWith(flushed: EntryTable): EntryTable | undefined {
    this.clear();
    if (flushed.isShared) return undefined;
    if (flushed.weight >= this.maxWeight * this.share) return flushed.clear();
    const unused = this.entries;
    this.entries = flushed;
    return unused;
  }

  /** Call it every few seconds. A full cache starts afresh, so that it follows what is read now. */
  review(): void {
    const { isFull, share, hits, lookups } = this;
    this.hits = this.lookups = 0;
    this.share = isFull && hits < lookups * MIN_HIT_RATE * share ? SHRUNK_SHARE : 1;
    this.quietReviews = lookups < FEW_LOOKUPS ? this.quietReviews + 1 : 0;
    if (this.quietReviews >= QUIET_REVIEWS || this.share < share) this.entries.free();
    else if (isFull) this.clear();
  }

  private get isFull(): boolean {
    return this.entries.weight >= this.maxWeight * this.share;
  }

  private async load(position: Position, version: Version): Promise<void> {
    const { clears } = this;
    const key = Key.of(position);
    const hash = bloomHash(key.view, 0);
    const files = version.filesAt(position);
    let record: Lookup;
    for (const file of files) file.pins++;
    try {
      for (const file of files) {
        record = this.timer.isProbeDue ? file.get(key, hash) : await file.fetch(key, hash);
        if (record !== undefined) break;
      }
    } finally {
      for (const file of files) file.pins--;
    }
    // After a flush or damage, the files that were read may no longer have the answer.
    if (clears !== this.clears) return;
    if (this.entries.weight >= this.maxWeight) this.entries.clear();
    this.add(position, record);
  }

  private add(position: Position, record: Lookup): void {
    this.entries.put(entryOf(position, record ?? undefined), 0, lendKey(position).hash);
  }
}
