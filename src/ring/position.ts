import { Buffer } from "node:buffer";
import murmur from "murmurhash3js-revisited";
import { checkKeyBytes, MAX_KEY_BYTES } from "../base/limits.js";
import { checkText } from "./ordered-bytes.js";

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
export const TABLE_ID_BYTES = 4;
export const PREFIX_BYTES = 8;
/** Room for the longest key and sort key, both in hex, behind the longest term of an index. */
const MAX_ITEM_POSITION_BYTES = 7300;
/** Up to this length, a loop in JavaScript beats the call into Node's native code. */
const SHORT_KEY = 24;
const MAX_UTF8_BYTES_PER_CHARACTER = 3;

/** Where a position is laid out. Allocating a buffer costs more than hashing a key. */
const draft = Buffer.alloc(PREFIX_BYTES + MAX_KEY_BYTES * MAX_UTF8_BYTES_PER_CHARACTER);
/** The draft's key, for each length that has been met. */
const draftKeys = new Array<Buffer | undefined>(MAX_KEY_BYTES + 1).fill(undefined);

/**
 * In a hashed table with no sort key. `keys.ts` has the other layouts. The string is made in one piece, since V8 reads
 * the characters of a joined one more slowly, and every request reads them several times.
 */
export function positionOf(tableId: number, key: string): Position {
  checkText(key, "key");
  const length = key.length > MAX_KEY_BYTES ? Buffer.byteLength(key) : writeKey(key, "utf8");
  checkKeyBytes(length);
  draft.writeUInt32BE(tableId, 0);
  draft.writeUInt32BE(hashOfDraft(length), TABLE_ID_BYTES);
  return draft.toString("latin1", 0, PREFIX_BYTES + length);
}

export function hashBytes(bytes: string): number {
  if (bytes.length > MAX_KEY_BYTES) return murmur.x86.hash32(Buffer.from(bytes, "latin1"));
  return hashOfDraft(writeKey(bytes, "latin1"));
}

/** Whether the bytes behind the prefix are ASCII, and have the hash that the prefix gives. */
export function hasHashedAsciiKey(position: Position): boolean {
  const { length } = position;
  let bits = 0;
  for (let at = PREFIX_BYTES; at < length; at++) {
    const code = position.charCodeAt(at);
    draft[at] = code;
    bits |= code;
  }
  return bits < 0x80 && hashOf(position) === hashOfDraft(length - PREFIX_BYTES);
}

/** Puts a key in the draft, and gives its length there. */
function writeKey(key: string, encoding: "utf8" | "latin1"): number {
  if (key.length > SHORT_KEY) return draft.write(key, PREFIX_BYTES, encoding);
  let bits = 0;
  for (let i = 0; i < key.length; i++) {
    const code = key.charCodeAt(i);
    draft[PREFIX_BYTES + i] = code;
    bits |= code;
  }
  // ASCII is the same in both encodings.
  return bits < 0x80 ? key.length : draft.write(key, PREFIX_BYTES, encoding);
}

function hashOfDraft(length: number): number {
  draftKeys[length] ??= draft.subarray(PREFIX_BYTES, PREFIX_BYTES + length);
  return murmur.x86.hash32(draftKeys[length]);
}

export function tablePrefix(tableId: number): Position {
  return word(tableId);
}

/** The lowest position with this hash. `HASH_SPACE` gives the table's end. */
export function positionAtHash(tableId: number, hash: number): Position {
  return hash >= HASH_SPACE ? words(tableId + 1, 0) : words(tableId, hash);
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

/** Its first eight bytes as a number. Rounding may make two heads equal, but never puts them out of order. */
export function headOf(position: Position): number {
  return wordAt(position, 0) * 2 ** 32 + wordAt(position, 4);
}

/** For a position that came from outside. */
export function checkPosition(position: Position): Position {
  const { length } = position;
  if (length <= PREFIX_BYTES || length > MAX_ITEM_POSITION_BYTES) checkKeyBytes(length - PREFIX_BYTES);
  return position;
}

/** The lowest position above this one, where a scan resumes. */
export function successor(position: Position): Position {
  return `${position}\0`;
}

export function contains(span: Span, position: Position): boolean {
  return span.start <= position && position < span.end;
}

export function isEmpty({ start, end }: Span): boolean {
  return start >= end;
}

export function overlapOf(a: Span, b: Span): Span {
  return { start: a.start > b.start ? a.start : b.start, end: a.end < b.end ? a.end : b.end };
}

/** What is left of a span once its start, or in reverse its end, is covered. */
export function remainderOf(span: Span, covered: Span, reverse: boolean): Span {
  return reverse ? { start: span.start, end: covered.start } : { start: covered.end, end: span.end };
}

export function piecesOf({ start, end }: Span, cuts: readonly Position[]): Span[] {
  return [start, ...cuts].map((from, at) => ({ start: from, end: cuts[at] ?? end }));
}

/** The parts of a span outside the holes, which are in order and do not overlap. */
export function partsOutside(span: Span, holes: readonly Span[]): Span[] {
  const gaps = [...holes, { start: span.end }].map(({ start }, at) => ({
    start: holes[at - 1]?.end ?? "",
    end: start,
  }));
  return gaps.map((gap) => overlapOf(gap, span)).filter((part) => !isEmpty(part));
}

export function overlaps(a: Span, b: Span): boolean {
  return !isEmpty(overlapOf(a, b));
}

export function spanAt(position: Position): Span {
  return { start: position, end: successor(position) };
}

export function behind(prefix: string, { start, end }: Span): Span {
  return { start: prefix + start, end: prefix + end };
}

/** The space of every id up to `lastId` but these. */
export function gapsBetween(ids: readonly number[], lastId: number): Span[] {
  const sorted = ids.toSorted((a, b) => a - b);
  const gaps = [...sorted, lastId + 1].map((id, at) => ({ start: word((sorted[at - 1] ?? -1) + 1), end: word(id) }));
  return gaps.filter((gap) => !isEmpty(gap));
}

function word(value: number): string {
  return String.fromCharCode(value >>> 24, (value >>> 16) & 255, (value >>> 8) & 255, value & 255);
}

/** As two of `word`, without the cost of joining them. */
function words(a: number, b: number): string {
  // biome-ignore format: a row for each word
  return String.fromCharCode(
    a >>> 24, (a >>> 16) & 255, (a >>> 8) & 255, a & 255,
    b >>> 24, (b >>> 16) & 255, (b >>> 8) & 255, b & 255,
  );
}

/** Four bytes as a number. Those past the end count as zeros. */
export function wordAt(position: Position, start: number): number {
  let bits = 0;
  for (let at = start; at < start + 4; at++) bits = (bits << 8) | (at < position.length ? position.charCodeAt(at) : 0);
  return bits >>> 0;
}
