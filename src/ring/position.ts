import murmur from "murmurhash3js-revisited";
import { RingletError } from "../base/errors.js";
import { checkKeyBytes } from "../base/limits.js";

/**
 * Where an item lives: its table's id (4 bytes), the MurmurHash3 of its key (4 bytes), then the key as UTF-8.
 * The bytes are held one to a character, so positions compare with `<` and serve as `Map` keys. With the table
 * in front, all tables share one ordered space, and storage and repair need not know of tables.
 */
export type Position = string;

/** The positions in [start, end). */
export interface Span {
  readonly start: Position;
  readonly end: Position;
}

export const HASH_SPACE = 2 ** 32;
const PREFIX_BYTES = 8;

export function positionOf(tableId: number, key: string): Position {
  if (typeof key !== "string") throw new RingletError("invalid", `The key must be a string, not ${typeof key}`);
  const bytes = Buffer.from(key);
  checkKeyBytes(bytes.length);
  const isAscii = bytes.length === key.length;
  if (!isAscii && !key.isWellFormed()) {
    throw new RingletError("invalid", "The key is not well-formed Unicode: it has a lone surrogate");
  }
  return word(tableId) + word(murmur.x86.hash32(bytes)) + (isAscii ? key : bytes.toString("latin1"));
}

/** The lowest position with this hash. `HASH_SPACE` gives the table's end. */
export function positionAtHash(tableId: number, hash: number): Position {
  return hash >= HASH_SPACE ? word(tableId + 1) + word(0) : word(tableId) + word(hash);
}

export function tableSpan(tableId: number): Span {
  return { start: positionAtHash(tableId, 0), end: positionAtHash(tableId, HASH_SPACE) };
}

export function tableIdOf(position: Position): number {
  return wordAt(position, 0);
}

export function hashOf(position: Position): number {
  return wordAt(position, 4);
}

export function keyOf(position: Position): string {
  return Buffer.from(position.slice(PREFIX_BYTES), "latin1").toString();
}

/** For a position that came from outside. */
export function checkPosition(position: Position): Position {
  checkKeyBytes(position.length - PREFIX_BYTES);
  return position;
}

/** The lowest position above this one, where a scan resumes. */
export function successor(position: Position): Position {
  return `${position}\0`;
}

export function contains(span: Span, position: Position): boolean {
  return span.start <= position && position < span.end;
}

function word(value: number): string {
  return String.fromCharCode(value >>> 24, (value >>> 16) & 255, (value >>> 8) & 255, value & 255);
}

function wordAt(bytes: string, at: number): number {
  const low = (bytes.charCodeAt(at + 1) << 16) | (bytes.charCodeAt(at + 2) << 8) | bytes.charCodeAt(at + 3);
  return bytes.charCodeAt(at) * 2 ** 24 + low;
}
