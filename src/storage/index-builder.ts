import { Buffer } from "node:buffer";
import { Writer } from "../base/bytes.js";
import { sum } from "../base/sum.js";
import { successor } from "../ring/position.js";
import { BLOCK_HEADER_BYTES, endOfBlock } from "./block.js";
import { BloomFilter, bloomBytesFor, bloomHash } from "./bloom.js";
import { Bytes, commonBytes, END_OF_SPACE, endOfEntry, Key, positionIn } from "./entry.js";
import { BLOCKS_PER_RESTART, FileIndex } from "./file-index.js";
import { allocate, free } from "./memory.js";

const HASH_SLICE_BYTES = 4 * 16_384;

/** Is given a file's blocks in order, and makes the index that `file-index.ts` describes. */
export class IndexBuilder {
  private readonly restarts = new Writer(undefined, free);
  private readonly offsets = new Writer(undefined, free);
  private readonly separators = new Writer(undefined, free);
  private readonly hashes = new Writer(undefined, free);
  private readonly lastKey = new Key(Buffer.alloc(2 + END_OF_SPACE.length));
  private readonly separator = new Key(Buffer.alloc(2 + END_OF_SPACE.length));
  private blocks = 0;

  add(bytes: Bytes, at: number, offsetInFile: number): void {
    const { view } = bytes;
    const first = at + BLOCK_HEADER_BYTES;
    // The shortest start of the first key that is above the block before.
    const length = this.blocks === 0 ? view.getUint16(first) : commonBytes(this.lastKey.view, 0, view, first) + 1;
    this.addSeparator(bytes, first, length, offsetInFile);
    let last = first;
    for (let entry = first, end = endOfBlock(bytes, at); entry < end; entry = endOfEntry(view, entry)) {
      this.hashes.u32(bloomHash(view, entry));
      last = entry;
    }
    this.lastKey.copy(bytes, last, view.getUint16(last));
    this.blocks++;
  }

  /** `pause` lets requests run, since the filter of a large file takes tens of milliseconds. */
  async finish(endInFile: number, pause: () => Promise<void>): Promise<FileIndex> {
    const end = this.blocks === 0 ? "" : successor(positionIn(this.lastKey, 0));
    this.addSeparator(Key.of(end), 0, end.length, endInFile);
    const hashes = new Bytes(this.hashes.finish()).view;
    const bloom = new BloomFilter(Buffer.alloc(bloomBytesFor(hashes.byteLength / 4)));
    for (let at = 0; at < hashes.byteLength; at += HASH_SLICE_BYTES) {
      if (at > 0) await pause();
      addHashes(bloom, hashes, at, Math.min(at + HASH_SLICE_BYTES, hashes.byteLength));
    }
    const header = new Writer().u32(this.blocks).u32(bloom.buffer.length).finish();
    const parts = [header, this.restarts.finish(), this.offsets.finish(), bloom.buffer, this.separators.finish()];
    // It lives for long, so in the allocator's heap it would keep all the passing memory around it from being freed.
    const whole = allocate(sum(parts.map(({ length }) => length)));
    parts.reduce((at, part) => at + part.copy(whole, at), 0);
    for (const part of [hashes, ...parts]) free(part);
    return new FileIndex(whole);
  }

  /** The separator is the first `length` bytes of an entry's key. */
  private addSeparator(bytes: Bytes, at: number, length: number, offsetInFile: number): void {
    const { separator, separators } = this;
    const { view } = bytes;
    const isRestart = this.blocks % BLOCKS_PER_RESTART === 0;
    const shared = isRestart ? 0 : commonBytes(separator.view, 0, view, at);
    separator.copy(bytes, at, length);
    if (isRestart) this.restarts.f64(separator.head).u32(separators.length);
    this.offsets.u32(offsetInFile);
    separators.u32((shared << 16) | (length - shared));
    for (let i = shared; i < length; i++) separators.u8(view.getUint8(at + 2 + i));
  }
}

/** Inside `finish`, which runs once for a file, V8 would compile this loop anew for each. */
function addHashes(bloom: BloomFilter, hashes: DataView, start: number, end: number): void {
  for (let at = start; at < end; at += 4) bloom.add(hashes.getInt32(at));
}
