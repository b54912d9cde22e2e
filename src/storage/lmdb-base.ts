import { type Database, open, type RootDatabase } from "lmdb";
import { withRealImmediate } from "../base/timers.js";
import type { Position, Span } from "../ring/position.js";
import { promptCollection } from "./block.js";
import type { Base, OrderedTable, TableChanges, Visitor } from "./disk.js";

/**
 * A flush rewrites each page that it touches, in a place of its own. With the usual 4 KiB, a large store spends a disk
 * operation on nearly every write. A store keeps the size that it was made with.
 */
const PAGE_BYTES = 16_384;
/**
 * The library queues each change in shared buffers, which only a full collection frees and which V8 does not count.
 * Left alone, they pile up to over 60 MiB.
 */
const MAX_QUEUE_GARBAGE_BYTES = 12 * 1024 * 1024;
const QUEUED_BYTES_BESIDE_KEY = 32;

/** LMDB lends one buffer for all small values, with a `length` that it overwrites, and its own map for large ones. */
const lendingEncoder = {
  encode: (value: Buffer): Buffer => value,
  decode: (lent: Buffer & { isGlobal?: boolean }): Buffer =>
    // A view of the map would crash the process if it were read after closing.
    lent.isGlobal ? lent.subarray(0, lent.length) : Buffer.from(lent.subarray(0, lent.length)),
};

/** Set on a binary table, since the `keyEncoder` option brings an order that mistakes zero bytes for a key's end. */
const latin1Keys = {
  writeKey(key: Position, target: Buffer, start: number): number {
    if (start + key.length > target.length) throw new RangeError("LMDB must take a new key buffer");
    for (let i = 0; i < key.length; i++) target[start + i] = key.charCodeAt(i);
    return start + key.length;
  },
  readKey: (source: Buffer, start: number, end: number): Position => source.toString("latin1", start, end),
};

class LmdbTable implements OrderedTable {
  private readonly database: Database<Buffer, Position>;

  constructor(root: RootDatabase, name: string) {
    const options = { name, keyEncoding: "binary", encoder: lendingEncoder } as const;
    this.database = Object.assign(root.openDB<Buffer, Position>(options), latin1Keys);
  }

  peek(key: Position): Buffer | undefined {
    return this.database.get(key);
  }

  visit({ start, end }: Span, reverse: boolean, visitor: Visitor): void {
    for (const { key, value } of this.database.getRange({ start: reverse ? end : start, end: undefined, reverse })) {
      if (reverse ? key < start : key >= end) return;
      if (key < end && !visitor(key, value)) return;
    }
  }

  enqueue(changes: TableChanges): void {
    for (const [key, value] of changes) void (value ? this.database.put(key, value) : this.database.remove(key));
  }
}

export class LmdbBase implements Base {
  readonly items: LmdbTable;
  readonly meta: LmdbTable;
  private readonly root: RootDatabase;
  private queueGarbageBytes = 0;

  constructor(path: string) {
    const options = {
      path,
      noSubdir: false,
      pageSize: PAGE_BYTES,
      // On LMDB's defaults, reads see unsynced data and a failed write of the meta page is reported as success.
      overlappingSync: false,
      eventTurnBatching: false,
      // The writer thread would otherwise start while a batch is still being queued. If it catches up, it can read a
      // half-written instruction and abort the process. Above any batch's size, this makes it wait for the turn's end.
      txnStartThreshold: 1e9,
    };
    this.root = open(options);
    this.items = new LmdbTable(this.root, "items");
    this.meta = new LmdbTable(this.root, "meta");
  }

  async commit(items: TableChanges, meta: TableChanges): Promise<void> {
    try {
      // The library starts its writer from `setImmediate`.
      await withRealImmediate(() =>
        this.root.batch(() => {
          this.items.enqueue(items);
          this.meta.enqueue(meta);
        }),
      );
    } catch (error) {
      // The cause is a second rejected promise, which would end the process if nobody took it.
      await (error as { commitError?: Promise<never> }).commitError;
      throw error;
    } finally {
      this.noteGarbage(items);
      this.noteGarbage(meta);
    }
  }

  private noteGarbage(changes: TableChanges): void {
    for (const [key] of changes) this.queueGarbageBytes += key.length + QUEUED_BYTES_BESIDE_KEY;
    if (this.queueGarbageBytes < MAX_QUEUE_GARBAGE_BYTES) return;
    this.queueGarbageBytes = 0;
    promptCollection();
  }

  close(): Promise<void> {
    return this.root.close();
  }
}
