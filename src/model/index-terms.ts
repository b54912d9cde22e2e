// A term's bytes: one part for each of the index's fields. Terms compare as their values do, field by field.
import type { Index } from "../ring/cluster-map.js";
import { ABOVE_TEXT, numberBytes, shifted, utf8Of } from "../ring/ordered-bytes.js";
import { Binary } from "./binary.js";
import { JsonNumber, partsOf } from "./decimal.js";
import type { Scalar } from "./document.js";
import { type Path, parsePath } from "./path.js";

/** One field of an index. */
export interface Column {
  readonly field: string;
  readonly path: Path;
  /** An index made without `fields` holds one type, so its part has no tag, and a number is a double's 8 bytes. */
  readonly type: Index["type"] | undefined;
  /** An entry keeps this many bytes of the part, not counting the 0 that ends it. */
  readonly maxBytes: number;
}

/** A part's first byte. A tag is stored, so a new type takes a free one. */
export const TAGS = {
  missing: "\x01",
  null: "\x02",
  boolean: "\x03",
  number: "\x04",
  string: "\x05",
  binary: "\x06",
  other: "\x0f",
};
export const MISSING_PART = `${TAGS.missing}\0`;
/** An object, or an array with no element of its own. */
export const OTHER_PART = `${TAGS.other}\0`;
/** Above whatever follows a part: more parts, or an item's hash and then its key, which is text. */
export const ABOVE_REST = ABOVE_TEXT.repeat(9);

const TYPED_BYTES = 128;
const MAX_PART_BYTES = 256;
const MAX_TERM_BYTES = 1024;
const DOUBLE_BYTES = 8;
/** `shifted` passes each byte as an argument, and a call takes only so many. */
const SHIFTED_AT_ONCE = 8192;
const MAX_EXPONENT = 10n ** 18n;
const WHOLE = /^[1-9]\d{0,99}$/;
const CAPPED_EXPONENT = new RegExp(`${TAGS.number}[02][\x02\xfd]`);

const known = new WeakMap<Index, readonly Column[]>();

export function columnsOf(index: Index): readonly Column[] {
  const { field, fields, type } = index;
  let columns = known.get(index);
  if (columns) return columns;
  const maxBytes = Math.min(MAX_PART_BYTES, Math.floor(MAX_TERM_BYTES / (fields?.length ?? 1)));
  columns = fields?.map((own) => ({ field: own, path: parsePath(own), type: undefined, maxBytes })) ?? [
    { field, path: field.split("."), type, maxBytes: TYPED_BYTES },
  ];
  known.set(index, columns);
  return columns;
}

/** The value must suit the column. With `maxBytes` the part is as an entry has it, and without, it is exact. */
export function partOf({ type }: Pick<Column, "type">, value: Scalar, maxBytes = Number.POSITIVE_INFINITY): string {
  if (type === "number") return numberBytes(Number(String(value)));
  let body: string;
  if (typeof value === "string") body = (type ? "" : TAGS.string) + textBody(utf8Of(value).slice(0, maxBytes));
  else if (value instanceof JsonNumber) body = TAGS.number + numberBody(value);
  // Hex keeps the order, and has no byte that could end the part.
  else if (value instanceof Binary) body = TAGS.binary + value.bytes.subarray(0, maxBytes).toString("hex");
  else body = value === null ? TAGS.null : `${TAGS.boolean}${Number(value)}`;
  return `${body.slice(0, maxBytes)}\0`;
}

/** The length of the parts for these columns, with which `entry` begins. */
export function termLength(columns: readonly Pick<Column, "type">[], entry: string): number {
  let length = 0;
  for (const { type } of columns) length = type === "number" ? length + DOUBLE_BYTES : entry.indexOf("\0", length) + 1;
  return length;
}

/**
 * Entries that are equal up to a part that may have been cut are a _tie_: only their items can tell their order. This
 * gives what the entries and exact places of a tie all begin with, if `place` does too.
 */
export function tieAt(columns: readonly Column[], place: string): string | undefined {
  let start = 0;
  for (const { type, maxBytes } of columns) {
    if (type === "number") return undefined;
    const end = place.indexOf("\0", start);
    if ((end < 0 ? place.length : end) - start >= maxBytes) return place.slice(0, start + maxBytes);
    if (end < 0) return undefined;
    start = end + 1;
  }
  return undefined;
}

/** Whether the term surely tells its values exactly: no part is cut, is a double, or has an exponent that was capped. */
export function isExactTerm(columns: readonly Column[], term: string): boolean {
  const [{ type, maxBytes }] = columns as [Column];
  return type !== "number" && term.length <= maxBytes && (type === "string" || !CAPPED_EXPONENT.test(term));
}

function textBody(bytes: string): string {
  let body = "";
  for (let at = 0; at < bytes.length; at += SHIFTED_AT_ONCE) body += shifted(bytes.slice(at, at + SHIFTED_AT_ONCE));
  return body;
}

/** The sign, the exponent and the digits. A negative number's are inverted, and end high, so that -1.5 is below -1. */
function numberBody(number: JsonNumber): string {
  const { text } = number;
  // Most are whole numbers, whose exponent is their length.
  if (WHOLE.test(text)) {
    let end = text.length;
    while (text[end - 1] === "0") end--;
    return `2${String.fromCharCode(128 + text.length)}${text.slice(0, end)}`;
  }
  const { sign, digits, exponent } = partsOf(number);
  if (sign === 0) return "1";
  const size = magnitudeOf(exponent, digits);
  if (sign > 0) return `2${size}`;
  return `0${Buffer.from(Buffer.from(size, "latin1").map((byte) => 255 - byte)).toString("latin1")}\xfe`;
}

function magnitudeOf(exponent: bigint, digits: string): string {
  if (exponent >= -100n && exponent <= 100n) return String.fromCharCode(128 + Number(exponent)) + digits;
  if (exponent <= -MAX_EXPONENT || exponent >= MAX_EXPONENT) return exponent < 0n ? "\x02" : "\xfd";
  return (exponent < 0n ? "\x03" : "\xfc") + String(exponent + MAX_EXPONENT).padStart(19, "0") + digits;
}
