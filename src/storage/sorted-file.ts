import { Buffer } from "node:buffer";
import { messageOf, RingletError } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import type { Span } from "../ring/position.js";
import { BLOCK_HEADER_BYTES, endOfBlock, isSound, listEntries } from "./block.js";
import type { Page } from "./cursor.js";
import { Bytes, compareKeys, endOfEntry, type Key, type Lookup, lendKey, recordIn } from "./entry.js";
import type { FileIndex } from "./file-index.js";
import { type File, nameOf } from "./files.js";
import type { ReadTimer } from "./read-timer.js";

/** What the manifest says of a sorted file. Its keys lie in the span. */
export interface FileInfo extends Span {
  readonly number: number;
  readonly salt: number;
  readonly blockBytes: number;
  /** Of all the blocks together. */
  readonly blocksCrc: number;
  readonly indexBytes: number;
  readonly indexCrc: number;
  readonly hasMarkers: boolean;
}

/** What all of a store's sorted files report to. */
export interface FileWatcher {
  readonly timer: ReadTimer;
  /** Some of the file's entries in this span are gone for good. */
  onHole(file: SortedFile, span: Span): void;
  /** A read failed, which may or may not last. */
  onUnreadable(file: SortedFile): void;
}

/** For the block of one lookup, with room for the largest value. Fresh memory would cost a page fault for each 4 KiB. */
const shared = new Bytes(Buffer.allocUnsafeSlow(MAX_VALUE_BYTES + 64 * 1024));

/**
 * An immutable file of entries in order. Every block is checked as it is read. One that fails becomes a hole: it is
 * reported, and from then on reads as empty, so whoever reads must ask afterwards whether its span is lost.
 */
export class SortedFile {
  /** It is not on disk as it was written, so compaction must replace it. Only its holes, if any, have lost entries. */
  isFlawed = false;
  /** Snapshots and scrubs that keep it from being removed. */
  pins = 0;
  readonly holes = new Set<number>();

  constructor(
    readonly info: FileInfo,
    /** Absent if it was missing at the start. It then has no blocks. */
    readonly file: File | undefined,
    readonly index: FileIndex,
    private readonly watcher: FileWatcher,
  ) {}

  get name(): string {
    return nameOf("sorted", this.info.number);
  }

  get isSlow(): boolean {
    return this.watcher.timer.isSlow;
  }

  /** Of the blocks that a span touches. */
  bytesIn({ start, end }: Span): number {
    const { index } = this;
    const first = Math.max(0, index.blockAt(lendKey(start)));
    return index.offsetOf(Math.min(index.blocks, index.blockAt(lendKey(end)) + 1)) - index.offsetOf(first);
  }

  /** The record is valid until the next lookup in any file. */
  get(key: Key, hash: number): Lookup {
    const block = this.index.blockFor(key, hash);
    return block < 0 ? undefined : this.search(this.readSync(block, block + 1, shared), block, key);
  }

  /** As `get`, without holding the thread. */
  async fetch(key: Key, hash: number): Promise<Lookup> {
    const block = this.index.blockFor(key, hash);
    return block < 0 ? undefined : this.search(await this.read(block, block + 1), block, key);
  }

  /** Reads the blocks in [first, end), into `spare` if they fit. They are yet to be checked. */
  readSync(first: number, end: number, spare?: Bytes): Bytes {
    const { offset, length, bytes } = this.extentOf(first, end, spare);
    if (this.isHole(first)) return bytes;
    try {
      const got = this.watcher.timer.read(this.file as File, bytes.buffer, length, offset);
      if (got < length) bytes.buffer.fill(0, got, length);
      return bytes;
    } catch (error) {
      throw this.unreadable(error);
    }
  }

  async read(first: number, end: number, spare?: Bytes): Promise<Bytes> {
    const { offset, length, bytes } = this.extentOf(first, end, spare);
    if (this.isHole(first)) return bytes;
    try {
      bytes.buffer.fill(0, await (this.file as File).read(bytes.buffer.subarray(0, length), offset), length);
      return bytes;
    } catch (error) {
      throw this.unreadable(error);
    }
  }

  /** The entries of the sound blocks among those that were read. */
  pageOf(bytes: Bytes, first: number, end: number): Page & { starts: number[] } {
    const starts: number[] = [];
    const origin = this.index.offsetOf(first);
    for (let block = first; block < end; block++) {
      const at = this.index.offsetOf(block) - origin;
      if (this.check(bytes, at, block)) listEntries(bytes, at, starts);
    }
    return { bytes, starts };
  }

  makeHole(block: number): void {
    if (this.isHole(block)) return;
    this.isFlawed = true;
    this.holes.add(block);
    this.watcher.onHole(this, this.index.spanOf(block, block + 1));
  }

  private search(bytes: Bytes, block: number, key: Key): Lookup {
    if (!this.check(bytes, 0, block)) return undefined;
    const { view } = bytes;
    for (let at = BLOCK_HEADER_BYTES, end = endOfBlock(bytes, 0); at < end; at = endOfEntry(view, at)) {
      const lead = compareKeys(view, at, key.view, 0);
      if (lead >= 0) return lead === 0 ? recordIn(bytes, at) : undefined;
    }
    return undefined;
  }

  private check(bytes: Bytes, at: number, block: number): boolean {
    const { index } = this;
    if (this.isHole(block)) return false;
    const offset = index.offsetOf(block);
    if (isSound(bytes, at, at + index.offsetOf(block + 1) - offset, this.info.salt + offset)) return true;
    this.makeHole(block);
    return false;
  }

  /**
   * A hole is never read again. On a bad sector that would fail every time, so no compaction could replace the file.
   * And if it passed, it would bring back entries that later writes were merged and counted without.
   */
  private isHole(block: number): boolean {
    return this.isFlawed && this.holes.has(block);
  }

  private extentOf(first: number, end: number, spare?: Bytes): { offset: number; length: number; bytes: Bytes } {
    const offset = this.index.offsetOf(first);
    const length = this.index.offsetOf(end) - offset;
    const fits = spare !== undefined && length <= spare.buffer.length;
    return { offset, length, bytes: fits ? spare : new Bytes(Buffer.allocUnsafe(length)) };
  }

  private unreadable(cause: unknown): RingletError {
    this.watcher.onUnreadable(this);
    return new RingletError("unavailable", `This peer cannot read its file ${this.name} (${messageOf(cause)})`, {
      cause,
    });
  }
}
