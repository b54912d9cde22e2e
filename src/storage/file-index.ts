// A sorted file's index follows its blocks, and stays in memory. It has four parts:
// - the number of blocks and the length of the Bloom filter (two u32);
// - a slot for each block and one for the end: its separator's head (f64), its offset, and its separator's (two u32);
// - the Bloom filter of all keys;
// - the separators, each behind a u16 length. A block holds the keys from its separator up to the next.
import { Buffer } from "node:buffer";
import { Writer } from "../base/bytes.js";
import { sum } from "../base/sum.js";
import { type Position, type Span, successor } from "../ring/position.js";
import { listEntries } from "./block.js";
import { addToBloom, bloomBytesFor, bloomHash, mayContain } from "./bloom.js";
import { Bytes, compareKeys, type Key, lendKey, positionIn } from "./entry.js";
import { allocate } from "./memory.js";

const HEADER_BYTES = 8;
const SLOT_BYTES = 16;
const OFFSET_AT = 8;
const SEPARATOR_AT = 12;
/** Hashes are spread evenly, so a few guesses by distance find a block, where each halving would miss the cache. */
const GUESSES = 6;
const HASHES_AT_ONCE = 65_536;

export class FileIndex {
  readonly blocks: number;
  private readonly view: DataView;
  private readonly bloom: DataView;
  private readonly separators: Bytes;

  constructor(readonly buffer: Buffer) {
    this.view = new Bytes(buffer).view;
    this.blocks = this.view.getUint32(0);
    const bloomAt = slotAt(this.blocks + 1);
    const separatorsAt = bloomAt + this.view.getUint32(4);
    this.bloom = new Bytes(buffer.subarray(bloomAt, separatorsAt)).view;
    this.separators = new Bytes(buffer.subarray(separatorsAt));
  }

  /** The block that may hold this key, or -1. */
  blockFor(key: Key, hash: number): number {
    const block = mayContain(this.bloom, hash) ? this.blockAt(key) : -1;
    return block === this.blocks ? -1 : block;
  }

  /** The block in whose span this key lies: -1 below the first, and `blocks` above the last. */
  blockAt({ head, view: key }: Key): number {
    const { view, blocks } = this;
    const first = view.getFloat64(slotAt(0));
    const blocksPerHead = blocks / (view.getFloat64(slotAt(blocks)) - first);
    let guess = (head - first) * blocksPerHead;
    let low = -1;
    for (let high = blocks, guesses = GUESSES; low < high; guesses--) {
      const probe = guesses > 0 && Number.isFinite(guess) ? clamp(guess, low + 1, high) : (low + high + 1) >> 1;
      const slot = slotAt(probe);
      const gap = head - view.getFloat64(slot);
      if ((gap || compareKeys(key, 0, this.separators.view, view.getUint32(slot + SEPARATOR_AT))) >= 0) low = probe;
      else high = probe - 1;
      guess = probe + gap * blocksPerHead;
    }
    return low;
  }

  /** Given `blocks`, it is where the last one ends. */
  offsetOf(block: number): number {
    return this.view.getUint32(slotAt(block) + OFFSET_AT);
  }

  /** Of the blocks in [first, end). */
  spanOf(first: number, end: number): Span {
    const separatorOf = (block: number): Position =>
      positionIn(this.separators, this.view.getUint32(slotAt(block) + SEPARATOR_AT));
    return { start: separatorOf(first), end: separatorOf(end) };
  }
}

/** Is given a file's blocks in order. */
export class IndexBuilder {
  private readonly slots = new Writer();
  private readonly separators = new Writer();
  private readonly hashes = new Writer();
  private lastKey: Position | undefined;

  add(bytes: Bytes, at: number, offsetInFile: number): void {
    const starts = listEntries(bytes, at, []);
    for (const start of starts) this.hashes.u32(bloomHash(bytes.view, start));
    const first = positionIn(bytes, starts[0] as number);
    this.addSlot(this.lastKey === undefined ? first : shortestAbove(this.lastKey, first), offsetInFile);
    this.lastKey = positionIn(bytes, starts.at(-1) as number);
  }

  /** `pause` lets requests run, since the filter of a large file takes tens of milliseconds. */
  async finish(endInFile: number, pause: () => Promise<void>): Promise<FileIndex> {
    const blocks = this.slots.length / SLOT_BYTES;
    this.addSlot(this.lastKey === undefined ? "" : successor(this.lastKey), endInFile);
    const hashes = new Bytes(this.hashes.finish()).view;
    const bloom = new Bytes(Buffer.alloc(bloomBytesFor(hashes.byteLength / 4)));
    for (let count = 1; 4 * count <= hashes.byteLength; count++) {
      addToBloom(bloom.view, hashes.getInt32(4 * count - 4));
      if (count % HASHES_AT_ONCE === 0) await pause();
    }
    const header = new Writer(HEADER_BYTES).u32(blocks).u32(bloom.buffer.length);
    const parts = [header.finish(), this.slots.finish(), bloom.buffer, this.separators.finish()];
    // It lives for long, so in the allocator's heap it would keep all the passing memory around it from being freed.
    const whole = allocate(sum(parts.map(({ length }) => length)));
    parts.reduce((at, part) => at + part.copy(whole, at), 0);
    return new FileIndex(whole);
  }

  private addSlot(separator: Position, offsetInFile: number): void {
    this.slots.f64(lendKey(separator).head).u32(offsetInFile).u32(this.separators.length);
    this.separators.latin1(separator);
  }
}

function clamp(guess: number, low: number, high: number): number {
  return guess < low ? low : guess > high ? high : guess | 0;
}

function slotAt(block: number): number {
  return HEADER_BYTES + block * SLOT_BYTES;
}

/** The shortest start of `key` that is above `previous`. */
function shortestAbove(previous: Position, key: Position): Position {
  let common = 0;
  while (previous.charCodeAt(common) === key.charCodeAt(common)) common++;
  return key.slice(0, common + 1);
}
