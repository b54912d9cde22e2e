import { NO_BYTES } from "../base/bytes.js";
import { systemRandom } from "../base/random.js";
import { Bytes, compareKeys, hashKey, type Lookup, recordIn } from "./entry.js";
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
  private entries = 0;
  /** Pairs of a hash and an entry's offset. At most half are taken. */
  private slots: Int32Array = new Int32Array(FIRST_SLOTS);

  constructor(private readonly expectedBytes: number) {}

  get weight(): number {
    return this.length - 1 + this.entries * ENTRY_WEIGHT;
  }

  /** Whether it takes much memory, however little it holds now. */
  get isLarge(): boolean {
    return this.bytes.buffer.length > MAX_SMALL_BYTES;
  }

  /** Copies bytes in, and returns their offset. Entries in them show once they are passed to `show`. */
  append(bytes: Buffer): number {
    const at = this.length;
    this.length += bytes.length;
    if (this.length > this.bytes.buffer.length) {
      // Once it is large it takes all the room that it may need, as another copy would stall requests.
      const small = Math.min(this.length * GROWTH, MAX_SMALL_BYTES);
      const grown = allocate(this.length <= small ? small : this.length + this.expectedBytes);
      this.bytes.buffer.copy(grown, 0, 0, at);
      this.bytes = new Bytes(grown);
    }
    this.bytes.buffer.set(bytes, at);
    return at;
  }

  /** Makes the entry at this offset its key's latest. Returns whether the key is new. */
  show(at: number): boolean {
    const { slots } = this;
    const hash = slotHash(this.bytes.view, at);
    const slot = this.slotOf(this.bytes.view, at, hash);
    const isNew = slots[slot + 1] === 0;
    slots[slot] = hash;
    slots[slot + 1] = at;
    this.entries++;
    if (isNew && ++this.keys * 4 > slots.length) this.grow();
    return isNew;
  }

  /** The offset of a key's latest entry, or 0. */
  find(view: DataView, at: number, hash: number): number {
    return this.keys === 0 ? 0 : (this.slots[this.slotOf(view, at, hash) + 1] as number);
  }

  get(key: Bytes, hash: number): Lookup {
    const at = this.find(key.view, 0, hash);
    return at === 0 ? undefined : recordIn(this.bytes, at);
  }

  /** What it holds now. The two share their bytes, so this one may never be cleared or freed afterwards. */
  fork(): EntryTable {
    return Object.assign(new EntryTable(0), this, { slots: this.slots.slice() });
  }

  /** Keeps the memory. */
  clear(): this {
    if (this.keys > 0) this.slots.fill(0);
    this.length = 1;
    this.keys = this.entries = 0;
    return this;
  }

  /** Clears it and gives up the memory. */
  free(): void {
    free(this.bytes.buffer);
    free(this.slots);
    Object.assign(this, new EntryTable(this.expectedBytes));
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
