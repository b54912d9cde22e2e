// A sorted file's index follows its blocks, and stays in memory. Each block has a separator, and holds the keys from
// that up to the next one. One more separator and one more offset mark the end. The index has five parts:
// - the number of blocks and the length of the Bloom filter (two u32);
// - a restart for every 16th separator: its head (f64) and where it lies among the separators (u32);
// - the offset of each block (u32);
// - the Bloom filter of all keys;
// - the separators. Each says how many bytes it shares with the one before (u16), and has the rest behind a u16 length.
//   That of a restart shares none, so a search can begin there.
import type { Position, Span } from "../ring/position.js";
import { BloomFilter } from "./bloom.js";
import { Bytes, compareKeys, type Key, positionIn } from "./entry.js";

export const BLOCKS_PER_RESTART = 16;
const HEADER_BYTES = 8;
const RESTART_BYTES = 12;
/** Hashes are spread evenly, so a few guesses by distance find a restart, where each halving would miss the cache. */
const GUESSES = 6;

export class FileIndex {
  readonly blocks: number;
  private readonly lastRestart: number;
  private readonly offsetsAt: number;
  private readonly view: DataView;
  private readonly bloom: BloomFilter;
  private readonly separators: Bytes;

  constructor(readonly buffer: Buffer) {
    this.view = new Bytes(buffer).view;
    this.blocks = this.view.getUint32(0);
    this.lastRestart = Math.floor(this.blocks / BLOCKS_PER_RESTART);
    this.offsetsAt = restartAt(this.lastRestart + 1);
    const bloomAt = this.offsetsAt + 4 * (this.blocks + 1);
    const separatorsAt = bloomAt + this.view.getUint32(4);
    this.bloom = new BloomFilter(buffer.subarray(bloomAt, separatorsAt));
    this.separators = new Bytes(buffer.subarray(separatorsAt));
  }

  /** The block that may hold this key, or -1. */
  blockFor(key: Key, hash: number): number {
    const block = this.bloom.mayContain(hash) ? this.blockAt(key) : -1;
    return block === this.blocks ? -1 : block;
  }

  /** The block in whose span this key lies: -1 below the first, and `blocks` above the last. */
  blockAt(key: Key): number {
    const restart = this.restartFor(key);
    if (restart < 0) return -1;
    const { view } = this.separators;
    const keyLength = key.view.getUint16(0);
    const last = Math.min(this.blocks, (restart + 1) * BLOCKS_PER_RESTART - 1);
    // Each separator passed is at most the key, and the latest has this many bytes in common with it.
    let matched = 0;
    for (let block = restart * BLOCKS_PER_RESTART, at = this.separatorOf(restart); block <= last; block++) {
      const shared = view.getUint16(at);
      let next = at + 4;
      at = next + view.getUint16(at + 2);
      // It rises from the one before where that one still matched the key.
      if (shared < matched) return block - 1;
      // It is like the one before where that one fell below the key.
      if (shared > matched) continue;
      for (; next < at && matched < keyLength && view.getUint8(next) === key.view.getUint8(2 + matched); next++)
        matched++;
      if (next < at && (matched === keyLength || view.getUint8(next) > key.view.getUint8(2 + matched)))
        return block - 1;
    }
    return last;
  }

  /** Given `blocks`, it is where the last one ends. */
  offsetOf(block: number): number {
    return this.view.getUint32(this.offsetsAt + 4 * block);
  }

  /** Of the blocks in [first, end). */
  spanOf(first: number, end: number): Span {
    return { start: this.startOf(first), end: this.startOf(end) };
  }

  private startOf(block: number): Position {
    const { separators } = this;
    let start = "";
    let at = this.separatorOf(Math.floor(block / BLOCKS_PER_RESTART));
    for (let left = block % BLOCKS_PER_RESTART; left >= 0; left--) {
      const rest = positionIn(separators, at + 2);
      start = start.slice(0, separators.view.getUint16(at)) + rest;
      at += 4 + rest.length;
    }
    return start;
  }

  /** The last whose separator is at most the key, or -1. */
  private restartFor({ head, view: key }: Key): number {
    const { view, lastRestart } = this;
    const first = view.getFloat64(restartAt(0));
    const restartsPerHead = lastRestart / (view.getFloat64(restartAt(lastRestart)) - first);
    let guess = (head - first) * restartsPerHead;
    let low = -1;
    for (let high = lastRestart, guesses = GUESSES; low < high; guesses--) {
      const probe = guesses > 0 && Number.isFinite(guess) ? clamp(guess, low + 1, high) : (low + high + 1) >> 1;
      const gap = head - view.getFloat64(restartAt(probe));
      if ((gap || compareKeys(key, 0, this.separators.view, this.separatorOf(probe) + 2)) >= 0) low = probe;
      else high = probe - 1;
      guess = probe + gap * restartsPerHead;
    }
    return low;
  }

  private separatorOf(restart: number): number {
    return this.view.getUint32(restartAt(restart) + 8);
  }
}

function clamp(guess: number, low: number, high: number): number {
  return guess < low ? low : guess > high ? high : guess | 0;
}

function restartAt(restart: number): number {
  return HEADER_BYTES + restart * RESTART_BYTES;
}
