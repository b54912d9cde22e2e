import { systemRandom } from "../base/random.js";
import type { Position } from "../ring/position.js";
import { blockOf } from "./block.js";
import { isEntryFor } from "./frame.js";

/** Keeps anyone from choosing keys that collide. It changes no result, so simulations still replay. */
const SEED = (systemRandom() * 2 ** 32) | 0;
const FEWEST_KEYS = 8;
/** A quiet store stays under this, and so keeps a small table. */
const FEW_KEYS = 2048;
const CACHE_LINE_BYTES = 64;

/**
 * Finds a position's entry in a buffer of frames. A `Map` follows a pointer to every string that it compares, and
 * those cache misses cost as much as the read from LMDB. This open-addressed table usually touches one cache line.
 */
export class EntryIndex {
  /** Pairs of a hash and an entry's start. No entry starts at 0, which marks a free slot. */
  private slots = slotsFor(FEWEST_KEYS);
  size = 0;
  /** What `prefetch` read. Unless it is kept, the compiler drops the reads. */
  fetched = 0;

  /** Growing a large table stalls requests, so one that outgrows a few keys takes room for `expectedKeys` at once. */
  constructor(public expectedKeys: number) {}

  /** 0 if there is none. */
  get(bytes: Buffer, position: Position, hash: number): number {
    return this.size === 0 ? 0 : (this.slots[this.find(bytes, position, hash) + 1] as number);
  }

  /** Returns what `get` gave before. */
  set(bytes: Buffer, position: Position, start: number): number {
    const hash = indexHash(position);
    const { slots } = this;
    const at = this.find(bytes, position, hash);
    const replaced = slots[at + 1] as number;
    if (replaced === 0) this.size++;
    slots[at] = hash;
    slots[at + 1] = start;
    if (this.size * 4 > slots.length) this.grow();
    return replaced;
  }

  clear(): void {
    this.slots.fill(0);
    this.size = 0;
  }

  /** Reads the slots, and then their entries. No read of a loop waits on another, so their cache misses overlap. */
  prefetch(bytes: Buffer, hashes: readonly number[]): void {
    if (this.size === 0) return;
    const { slots } = this;
    const mask = slots.length - 2;
    let fetched = 0;
    for (const hash of hashes) fetched ^= slots[hash & mask] as number;
    for (const hash of hashes) {
      let at = hash & mask;
      while (slots[at] !== hash && slots[at + 1] !== 0) at = (at + 2) & mask;
      const start = slots[at + 1] as number;
      fetched ^= (bytes[start] ?? 0) ^ (bytes[start + CACHE_LINE_BYTES] ?? 0);
    }
    this.fetched = fetched;
  }

  private find(bytes: Buffer, position: Position, hash: number): number {
    const { slots } = this;
    const mask = slots.length - 2;
    for (let at = hash & mask; ; at = (at + 2) & mask) {
      const start = slots[at + 1] as number;
      if (start === 0 || (slots[at] === hash && isEntryFor(bytes, start, position))) return at;
    }
  }

  private grow(): void {
    const old = this.slots;
    const slots = slotsFor(this.size > FEW_KEYS ? Math.max(this.size, this.expectedKeys) : this.size);
    const mask = slots.length - 2;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let at = (old[from] as number) & mask;
      while (slots[at + 1] !== 0) at = (at + 2) & mask;
      slots[at] = old[from] as number;
      slots[at + 1] = old[from + 1] as number;
    }
    this.slots = slots;
  }
}

/** At most half of them are taken. */
function slotsFor(keys: number): Int32Array {
  const length = 4 * 2 ** Math.ceil(Math.log2(keys));
  return new Int32Array(blockOf(length * Int32Array.BYTES_PER_ELEMENT), 0, length);
}

export function hashPosition(position: Position, seed: number): number {
  let hash = seed | 0;
  for (let i = 0; i < position.length; i++) {
    const product = Math.imul(hash ^ position.charCodeAt(i), 0x9e3779b1);
    hash = product ^ (product >>> 15);
  }
  return hash;
}

export function indexHash(position: Position): number {
  return hashPosition(position, SEED);
}
