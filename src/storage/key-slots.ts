import { compareKeys } from "./entry.js";
import { allocate, free } from "./memory.js";

const FIRST_SLOTS = 32;

/**
 * Finds a buffer's entries by key, in an open-addressed table. A `Map` would cost an object for each entry and a cache
 * miss for each string that it compares. No entry may start at offset 0, which marks a free slot.
 */
export class KeySlots {
  keys = 0;
  /** Pairs of a key's `slotHash` and its entry's offset. At most half are taken. */
  private pairs: Int32Array = new Int32Array(FIRST_SLOTS);

  /** The slot that has the key at `at`, or else the free one that it would take. */
  find(entries: DataView, key: DataView, at: number, hash: number): number {
    const { pairs } = this;
    const mask = pairs.length - 2;
    for (let slot = hash & mask; ; slot = (slot + 2) & mask) {
      const held = pairs[slot + 1] as number;
      if (held === 0 || (pairs[slot] === hash && compareKeys(entries, held, key, at) === 0)) return slot;
    }
  }

  offsetIn(slot: number): number {
    return this.pairs[slot + 1] as number;
  }

  /** The offset in the first slot that `find` would try. */
  guess(hash: number): number {
    return this.pairs[(hash & (this.pairs.length - 2)) + 1] as number;
  }

  set(slot: number, hash: number, offset: number): void {
    const { pairs } = this;
    const isNew = pairs[slot + 1] === 0;
    pairs[slot] = hash;
    pairs[slot + 1] = offset;
    if (isNew && ++this.keys * 4 > pairs.length) this.grow();
  }

  copy(): KeySlots {
    return Object.assign(new KeySlots(), { keys: this.keys, pairs: this.pairs.slice() });
  }

  /** Keeps the memory, unless the keys used so little of it that clearing it would cost more than they did. */
  clear(): void {
    if (this.keys === 0) return;
    if (this.pairs.length > 1024 * this.keys) this.free();
    else this.pairs.fill(0);
    this.keys = 0;
  }

  free(): void {
    free(this.pairs);
    this.pairs = new Int32Array(FIRST_SLOTS);
    this.keys = 0;
  }

  private grow(): void {
    const old = this.pairs;
    const pairs = new Int32Array(allocate(old.byteLength * 2).buffer, 0, old.length * 2);
    const mask = pairs.length - 2;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let slot = (old[from] as number) & mask;
      while (pairs[slot + 1] !== 0) slot = (slot + 2) & mask;
      pairs[slot] = old[from] as number;
      pairs[slot + 1] = old[from + 1] as number;
    }
    this.pairs = pairs;
    free(old);
  }
}
