// A block is the unit that is read and checked: its CRC-32 (u32), the length of its entries (u32), and those entries.
// The CRC covers the rest of the block. It is seeded with the file's salt and the block's offset, so that good bytes
// in the wrong place fail it too.
import { crc32 } from "./checksum.js";
import { type Bytes, endOfEntry } from "./entry.js";

export const BLOCK_HEADER_BYTES = 8;

/** Fills in the header of the block in [at, end). `seed` is the salt plus the offset in the file. */
export function sealBlock(bytes: Bytes, at: number, end: number, seed: number): void {
  bytes.view.setUint32(at + 4, end - at - BLOCK_HEADER_BYTES);
  bytes.view.setUint32(at, crc32(bytes.part(at + 4, end), seed >>> 0));
}

export function isSound(bytes: Bytes, at: number, end: number, seed: number): boolean {
  return end <= bytes.buffer.length && bytes.view.getUint32(at) === crc32(bytes.part(at + 4, end), seed >>> 0);
}

/** Where the block says that it ends. */
export function endOfBlock({ view }: Bytes, at: number): number {
  return at + BLOCK_HEADER_BYTES + view.getUint32(at + 4);
}

/** Adds the offsets of a sound block's entries to a list. */
export function listEntries(bytes: Bytes, at: number, starts: number[]): number[] {
  const end = endOfBlock(bytes, at);
  for (let start = at + BLOCK_HEADER_BYTES; start < end; start = endOfEntry(bytes.view, start)) starts.push(start);
  return starts;
}
