/**
 * MurmurHash3 (x86, 32 bits, seed 0) of a string of one byte a character. A library wants the bytes copied into an array
 * first, which takes longer than this does. The tests hold this to the library's results.
 */
export function hashBytes(bytes: string): number {
  const { length } = bytes;
  let hash = 0;
  let block = 0;
  for (let at = 0; at < length; at++) {
    block |= (bytes.charCodeAt(at) & 255) << (8 * (at & 3));
    if ((at & 3) < 3) continue;
    hash = (Math.imul(rotated(hash ^ scrambled(block), 13), 5) + 0xe6546b64) | 0;
    block = 0;
  }
  hash ^= scrambled(block) ^ length;
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}

function scrambled(block: number): number {
  return Math.imul(rotated(Math.imul(block, 0xcc9e2d51), 15), 0x1b873593);
}

function rotated(bits: number, by: number): number {
  return (bits << by) | (bits >>> (32 - by));
}
