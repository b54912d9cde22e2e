// A split-block Bloom filter: a key sets one bit in each of eight neighbouring words, so a test misses the cache once.
import { hashKey } from "./entry.js";

const LINE_BYTES = 32;
/** About one absent key in 200 then costs a read. */
const BITS_PER_KEY = 12;

export function bloomHash(view: DataView, at: number): number {
  return hashKey(view, at, 0);
}

export function bloomBytesFor(keys: number): number {
  return Math.max(1, Math.ceil((keys * BITS_PER_KEY) / 8 / LINE_BYTES)) * LINE_BYTES;
}

export function addToBloom(filter: DataView, hash: number): void {
  const line = lineOf(filter, hash);
  for (let at = line, bits = hash; at < line + LINE_BYTES; at += 4) {
    bits = Math.imul(bits, 0x2c1b3c6d);
    filter.setInt32(at, filter.getInt32(at) | (1 << (bits >>> 27)));
  }
}

export function mayContain(filter: DataView, hash: number): boolean {
  const line = lineOf(filter, hash);
  for (let at = line, bits = hash; at < line + LINE_BYTES; at += 4) {
    bits = Math.imul(bits, 0x2c1b3c6d);
    if ((filter.getInt32(at) & (1 << (bits >>> 27))) === 0) return false;
  }
  return true;
}

function lineOf(filter: DataView, hash: number): number {
  return ((hash >>> 1) % (filter.byteLength / LINE_BYTES)) * LINE_BYTES;
}
