import { NO_BYTES } from "../base/bytes.js";
import { systemRandom } from "../base/random.js";
import { Bytes, compareKeys, copyBytes, endOfEntry, hashKey, type Lookup, recordIn } from "./entry.js";
import { allocate, free, MAX_SMALL_BYTES } from "./memory.js";

/** What an entry costs beyond its bytes: its slots, its place in the order, and time in a restart. */
export const ENTRY_WEIGHT = 32;
/** Keeps anyone from choosing keys that collide. It changes no result, so simulations still replay. */
const SEED = (systemRandom() * 2 ** 32) | 0;
const GROWTH = 8;
const FIRST_SLOTS = 32;

export function slotHash(view: DataView, at: number): number {
  return hashKey(view, at, SEED);
}

/**
 * Entries by key: one buffer that only grows, and an open-addressed table of offsets into it. A `Map` would cost an
 * object for each entry and a cache miss for each string that it compares.
 */
export class EntryTable {
  bytes = new Bytes(NO_BYTES);
  /** No entry starts at 0, which marks a free slot. */
  private length = 1;
  keys = 0;
  /** A fork shares its bytes, so they may be neither overwritten nor freed. */
  isShared = false;
  /** Some key's latest entry is not where its first was. */
  private hasMoved = false;
  /** Pairs of a hash and an entry's offset. At most half are taken. */
  private slots: Int32Array = new Int32Array(FIRST_SLOTS);

  constructor(private readonly expectedBytes: number) {}

  get weight(): number {
    return this.length - 1 + this.keys * ENTRY_WEIGHT;
  }

  /** Whether it takes much memory, however little it holds now. */
  get isLarge(): boolean {
    return this.bytes.buffer.length > MAX_SMALL_BYTES;
  }

  /** Copies an entry in as its key's latest. Returns its offset if the key is new, and otherwise 0. */
  put(from: Bytes, at: number): number {
    const length = endOfEntry(from.view, at) - at;
    const hash = slotHash(from.view, at);
    const slot = this.slotOf(from.view, at, hash);
    const held = this.slots[slot + 1] as number;
    // Over the old entry where it fits, since lookups in a smaller buffer miss the processor's caches less often.
    const fits = held !== 0 && !this.isShared && held + length <= endOfEntry(this.bytes.view, held);
    const to = fits ? held : this.reserve(length);
    copyBytes(from, at, this.bytes, to, length);
    this.slots[slot] = hash;
    this.slots[slot + 1] = to;
    if (held !== 0) {
      this.hasMoved ||= !fits;
      return 0;
    }
    if (++this.keys * 4 > this.slots.length) this.grow();
    return to;
  }

  /** Of the key for which `put` returned this offset. */
  latestOf(first: number): number {
    const { view } = this.bytes;
    return this.hasMoved ? this.find(view, first, slotHash(view, first)) : first;
  }

  get(key: Bytes, hash: number): Lookup {
    const at = this.find(key.view, 0, hash);
    return at === 0 ? undefined : recordIn(this.bytes, at);
  }

  /** What it holds now, whatever it is given later. */
  fork(): EntryTable {
    this.isShared = true;
    return Object.assign(new EntryTable(0), this, { slots: this.slots.slice() });
  }

  /** Keeps the memory. */
  clear(): this {
    if (this.keys > 0) this.slots.fill(0);
    this.length = 1;
    this.keys = 0;
    this.hasMoved = false;
    return this;
  }

  /** Clears it and gives up the memory. */
  free(): void {
    free(this.bytes.buffer);
    free(this.slots);
    Object.assign(this, new EntryTable(this.expectedBytes));
  }

  /** The offset of a key's latest entry, or 0. */
  private find(view: DataView, at: number, hash: number): number {
    return this.keys === 0 ? 0 : (this.slots[this.slotOf(view, at, hash) + 1] as number);
  }

  private reserve(length: number): number {
    const at = this.length;
    this.length += length;
    if (this.length > this.bytes.buffer.length) {
      // Once it is large it takes all the room that it may need, as another copy would stall requests.
      const small = Math.min(this.length * GROWTH, MAX_SMALL_BYTES);
      const grown = allocate(this.length <= small ? small : this.length + this.expectedBytes);
      this.bytes.buffer.copy(grown, 0, 0, at);
      this.bytes = new Bytes(grown);
    }
    return at;
  }

  private slotOf(view: DataView, at: number, hash: number): number {
    const { slots } = this;
    const mask = slots.length - 2;
    for (let slot = hash & mask; ; slot = (slot + 2) & mask) {
      const held = slots[slot + 1] as number;
      if (held === 0 || (slots[slot] === hash && compareKeys(this.bytes.view, held, view, at) === 0)) return slot;
    }
  }

  private grow(): void {
    const old = this.slots;
    const slots = new Int32Array(allocate(old.byteLength * 2).buffer, 0, old.length * 2);
    const mask = slots.length - 2;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let slot = (old[from] as number) & mask;
      while (slots[slot + 1] !== 0) slot = (slot + 2) & mask;
      slots[slot] = old[from] as number;
      slots[slot + 1] = old[from + 1] as number;
    }
    this.slots = slots;
    free(old);
  }
}
