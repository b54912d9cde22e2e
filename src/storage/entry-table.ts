import { NO_BYTES } from "../base/bytes.js";
import { Bytes, copyBytes, endOfEntry, type Key, type Lookup, recordIn, slotHash } from "./entry.js";
import { KeySlots } from "./key-slots.js";
import { allocate, free, MAX_SMALL_BYTES } from "./memory.js";

/** What an entry costs beyond its bytes: its slots, its place in the order, and time in a restart. */
export const ENTRY_WEIGHT = 32;
const GROWTH = 8;

/** Entries by key, in one buffer that only grows. */
export class EntryTable {
  bytes = new Bytes(NO_BYTES);
  private length = 1;
  /** A fork shares its bytes, so they may be neither overwritten nor freed. */
  isShared = false;
  /** Some key's latest entry is not where its first was. */
  private hasMoved = false;
  private slots = new KeySlots();

  constructor(private readonly expectedBytes: number) {}

  get keys(): number {
    return this.slots.keys;
  }

  get weight(): number {
    return this.length - 1 + this.keys * ENTRY_WEIGHT;
  }

  /** Whether it takes much memory, however little it holds now. */
  get isLarge(): boolean {
    return this.bytes.buffer.length > MAX_SMALL_BYTES;
  }

  /** Copies an entry in as its key's latest. Returns its offset if the key is new, and otherwise 0. */
  put(from: Bytes, at: number, hash: number): number {
    const { slots } = this;
    const length = endOfEntry(from.view, at) - at;
    const slot = slots.find(this.bytes.view, from.view, at, hash);
    const held = slots.offsetIn(slot);
    // Over the old entry where it fits, since lookups in a smaller buffer miss the processor's caches less often.
    const fits = held !== 0 && !this.isShared && held + length <= endOfEntry(this.bytes.view, held);
    const to = fits ? held : this.reserve(length);
    copyBytes(from, at, this.bytes, to, length);
    slots.set(slot, hash, to);
    if (held === 0) return to;
    this.hasMoved ||= !fits;
    return 0;
  }

  /** Of the key for which `put` returned this offset. */
  latestOf(first: number): number {
    const { view } = this.bytes;
    return this.hasMoved ? this.find(view, first, slotHash(view, first)) : first;
  }

  get(key: Key): Lookup {
    const at = this.find(key.view, 0, key.hash);
    return at === 0 ? undefined : recordIn(this.bytes, at);
  }

  /** Brings what lookups of these hashes will most likely read into the processor's cache. */
  prefetch(hashes: readonly number[]): void {
    if (!this.isLarge) return;
    const offsets: number[] = [];
    for (const hash of hashes) offsets.push(this.slots.guess(hash));
    this.bytes.prefetch(offsets);
  }

  /** What it holds now, whatever it is given later. */
  fork(): EntryTable {
    this.isShared = true;
    return Object.assign(new EntryTable(0), this, { slots: this.slots.copy() });
  }

  /** Keeps the memory. */
  clear(): this {
    this.slots.clear();
    this.length = 1;
    this.hasMoved = false;
    return this;
  }

  /** Clears it and gives up the memory. */
  free(): void {
    free(this.bytes.buffer);
    this.bytes = new Bytes(NO_BYTES);
    this.slots.free();
    this.clear();
  }

  /** The offset of a key's latest entry, or 0. */
  private find(key: DataView, at: number, hash: number): number {
    const { slots } = this;
    return slots.keys === 0 ? 0 : slots.offsetIn(slots.find(this.bytes.view, key, at, hash));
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
}
