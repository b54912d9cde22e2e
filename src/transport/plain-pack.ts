import { RingletError } from "../base/errors.js";

/** Ringlet's deepest message has fewer than ten levels. */
const MAX_DEPTH = 32;
/** `undefined` in an array is the one extension that Ringlet writes: type 0, with one byte of 0. */
const FIXEXT_1 = 0xd4;

/** For the tags 0xc0 to 0xdf: the width of the number after the tag, and what that number counts. */
const TAGS: Record<number, readonly [width: number, counts?: "bytes" | "items" | "pairs"]> = {
  192: [0],
  194: [0],
  195: [0],
  196: [1, "bytes"],
  197: [2, "bytes"],
  198: [4, "bytes"],
  202: [4],
  203: [8],
  204: [1],
  205: [2],
  206: [4],
  207: [8],
  208: [1],
  209: [2],
  210: [4],
  211: [8],
  217: [1, "bytes"],
  218: [2, "bytes"],
  219: [4, "bytes"],
  220: [2, "items"],
  221: [4, "items"],
  222: [2, "pairs"],
  223: [4, "pairs"],
};

/**
 * Throws unless the bytes are one whole value of plain MessagePack. It allocates nothing, so it can stand before the
 * decoder, which recurses without limit and has extensions that build regular expressions, cycles and huge integers.
 */
export function checkPlainPack(bytes: Uint8Array): void {
  let at = 0;
  const take = (count: number): number => {
    if (count > bytes.length - at) throw new RingletError("invalid", "it ends in the middle of a value");
    at += count;
    return at - count;
  };
  const number = (width: number): number => {
    let value = 0;
    for (let i = take(width); i < at; i++) value = value * 256 + (bytes[i] as number);
    return value;
  };
  const skip = (count: number, depth: number): void => {
    if (depth > MAX_DEPTH) throw new RingletError("invalid", `it is nested over ${MAX_DEPTH} deep`);
    for (let left = count; left > 0; left--) {
      const tag = number(1);
      if (tag < 0x80 || tag >= 0xe0) continue;
      if (tag < 0x90) skip((tag - 0x80) * 2, depth + 1);
      else if (tag < 0xa0) skip(tag - 0x90, depth + 1);
      else if (tag < 0xc0) take(tag - 0xa0);
      else if (tag !== FIXEXT_1 || number(2) !== 0) {
        const layout = TAGS[tag];
        if (!layout) throw new RingletError("invalid", "it has an extension type");
        const value = number(layout[0]);
        if (layout[1] === "bytes") take(value);
        else if (layout[1]) skip(layout[1] === "pairs" ? value * 2 : value, depth + 1);
      }
    }
  };
  skip(1, 0);
  if (at < bytes.length) throw new RingletError("invalid", "bytes follow its end");
}
