import { NO_BYTES, Writer } from "../base/bytes.js";
import type { RecordBytes } from "../model/record.js";
import type { Position } from "../ring/position.js";
import { blockOf } from "./block.js";
import { EntryIndex, indexHash } from "./entry-index.js";
import { writeEntry } from "./frame.js";
import { type Address, Memtable, type Room } from "./memtable.js";

/** Beside the copying of a larger record, its lookup costs little. */
const MAX_CACHED_RECORD_BYTES = 2048;
const NO_FILE = 0;

/** The synced writes that the base may lack, and between flushes a cache of what it has. */
export class Memtables {
  active: Memtable;
  /** The file before, until all of it is in the base. */
  sealed: Memtable | undefined;
  /**
   * The memtable that was flushed last, and what reads have added. It is gone before the base changes again, so it is never
   * stale. The next memtable takes its memory: new memory would set off a full garbage collection, on every replica at once.
   */
  cache: Memtable | undefined;
  private readonly entry = new Writer();

  constructor(
    file: number,
    private readonly maxBytes: number,
    private readonly maxCacheWeight: number,
  ) {
    this.active = new Memtable(file, 0, maxBytes, roomFor(0));
    this.cache = this.cacheIn(roomFor(0));
  }

  get weight(): number {
    return this.active.weight + (this.sealed?.weight ?? 0);
  }

  get isCacheFull(): boolean {
    return this.cache !== undefined && this.cache.weight >= this.maxCacheWeight;
  }

  /** `null` if the key was dropped, `undefined` if the base has the answer. The bytes last until `release`. */
  get(position: Position): RecordBytes | null | undefined {
    return this.find(position, this.sealed);
  }

  /** As `get`, with the cache. The bytes last until the event loop turns. */
  lookUp(position: Position): RecordBytes | null | undefined {
    return this.find(position, this.sealed ?? this.cache);
  }

  /** Offers the cache what the base holds at a position that `lookUp` missed. */
  remember(position: Position, record: RecordBytes | undefined): void {
    const { cache, entry } = this;
    if (!cache || this.isCacheFull || (record && record.length > MAX_CACHED_RECORD_BYTES)) return;
    entry.length = 0;
    // No entry may start at 0.
    const place = writeEntry(entry.u8(0), position, record);
    cache.addFrame(entry.finish());
    cache.reveal(position, cache.addressOf(position, place));
  }

  /** See `Store.prefetch`. */
  prefetch(hashes: readonly number[]): void {
    this.active.prefetch(hashes);
    (this.sealed ?? this.cache)?.prefetch(hashes);
  }

  /** The entry must still be in the memtables. */
  positionAt(address: Address): Position {
    const isSealed = address < this.active.origin;
    return (isSealed ? (this.sealed as Memtable) : this.active).positionAt(address);
  }

  memtableFor(file: number): Memtable {
    if (file !== this.active.file) {
      this.sealed = this.active;
      const room = this.cache?.vacate() ?? roomFor(0);
      room.index.expectedKeys = this.sealed.index.size;
      this.active = new Memtable(file, this.sealed.end, this.maxBytes, room);
      this.cache = undefined;
    }
    return this.active;
  }

  /** The base has all of the sealed memtable. */
  release(): void {
    this.cache = this.sealed;
    this.sealed = undefined;
  }

  /** Makes room for what is read from now on. */
  emptyCache(): void {
    this.cache &&= this.cacheIn(this.cache.vacate());
  }

  /** Trades used memory for untouched memory, which costs nothing. Taking it makes V8 collect the old, as idleness may not. */
  renewCache(): void {
    if (this.cache?.isCostly) this.cache = this.cacheIn(roomFor(this.active.index.size, this.maxBytes));
  }

  private cacheIn(room: Room): Memtable {
    return new Memtable(NO_FILE, 0, this.maxBytes, room);
  }

  private find(position: Position, older: Memtable | undefined): RecordBytes | null | undefined {
    const hash = indexHash(position);
    const record = this.active.get(position, hash);
    return record === undefined ? older?.get(position, hash) : record;
  }
}

function roomFor(expectedKeys: number, bytes = 0): Room {
  return { bytes: bytes > 0 ? Buffer.from(blockOf(bytes)) : NO_BYTES, index: new EntryIndex(expectedKeys) };
}
