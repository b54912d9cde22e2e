import { Bytes, hashKey } from "./entry.js";

const LINE_BYTES = 32;
/** About one absent key in 200 then costs a read. */
const BITS_PER_KEY = 12;

export function bloomHash(view: DataView, at: number): number {
  return hashKey(view, at, 0);
}

export function bloomBytesFor(keys: number): number {
  return Math.max(1, Math.ceil((keys * BITS_PER_KEY) / 8 / LINE_BYTES)) * LINE_BYTES;
}

/** A split-block Bloom filter: a key sets one bit in each of eight neighbouring words, so a test misses the cache once. */
export class BloomFilter {
  private readonly view: DataView;
  private readonly lines: number;

  constructor(readonly buffer: Buffer) {
    this.view = new Bytes(buffer).view;
    this.lines = buffer.length / LINE_BYTES;
  }

  add(hash: number): void {
    const { view } = this;
    const line = this.lineOf(hash);
    for (let at = line, bits = hash; at < line + LINE_BYTES; at += 4) {
      bits = Math.imul(bits, 0x2c1b3c6d);
      view.setInt32(at, view.getInt32(at) | (1 << (bits >>> 27)));
    }
  }

  /** With no early exit to mispredict, the processor asks the next file's filter while it waits for this one's line. */
  mayContain(hash: number): boolean {
    const { view } = this;
    const line = this.lineOf(hash);
    let found = 1;
    for (let at = line, bits = hash; at < line + LINE_BYTES; at += 4) {
      bits = Math.imul(bits, 0x2c1b3c6d);
      found &= view.getInt32(at) >>> (bits >>> 27);
    }
    return found === 1;
  }

  private lineOf(hash: number): number {
    return ((hash >>> 1) % this.lines) * LINE_BYTES;
  }
}
