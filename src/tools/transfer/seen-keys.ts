import murmur from "murmurhash3js-revisited";

const FIRST_SLOTS = 1 << 16;
/** 128 MiB, for 15 million keys. Keys past that are still checked against these, but are not remembered. */
const MAX_SLOTS = 1 << 24;
const MAX_LOAD = 0.9;

/** Which keys have come before, in 8 bytes a key. Two keys are mistaken for one about once in 2^52 pairs. */
export class SeenKeys {
  private slots = new Float64Array(FIRST_SLOTS);
  private count = 0;

  get isFull(): boolean {
    return this.count >= MAX_SLOTS * MAX_LOAD;
  }

  /** Whether it was seen before. */
  add(key: string): boolean {
    const bytes = Buffer.from(key);
    const print = murmur.x86.hash32(bytes, 1) + (murmur.x86.hash32(bytes, 2) >>> 12) * 2 ** 32 + 1;
    const slot = this.slotOf(print);
    if (this.slots[slot] === print) return true;
    if (this.isFull) return false;
    this.slots[slot] = print;
    if (++this.count * 2 > this.slots.length && this.slots.length < MAX_SLOTS) this.grow();
    return false;
  }

  private slotOf(print: number): number {
    const mask = this.slots.length - 1;
    let slot = print & mask;
    while (this.slots[slot] !== 0 && this.slots[slot] !== print) slot = (slot + 1) & mask;
    return slot;
  }

  private grow(): void {
    const old = this.slots;
    this.slots = new Float64Array(old.length * 2);
    for (const print of old) if (print !== 0) this.slots[this.slotOf(print)] = print;
  }
}
