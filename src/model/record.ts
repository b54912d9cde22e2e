import type { Position } from "../ring/position.js";
import type { Content } from "./content.js";
import { OVERWRITE, OverwriteFormat, VersionSetFormat } from "./quorum-formats.js";
import type { RecordBytes, RecordFormat } from "./record-format.js";
import { isStrong, StrongFormat } from "./strong-format.js";

export { decodeSet, encodeOverwrite, encodeSet } from "./quorum-formats.js";
export { decodeStrong, encodeStrong } from "./strong-format.js";
export type { RecordBytes };

export interface StoredItem {
  readonly position: Position;
  readonly record: RecordBytes;
}

const overwrite = new OverwriteFormat();
const versionSet = new VersionSetFormat();
const strong = new StrongFormat();

/** The one place that picks a format. An unknown first byte falls to the version set, whose decoder refuses it. */
function formatOf(record: RecordBytes): RecordFormat {
  if (record[0] === OVERWRITE) return overwrite;
  return isStrong(record) ? strong : versionSet;
}

/** A malformed record, once stored, would fail every later merge of its key. So check each that comes from outside. */
export function checkRecord(record: RecordBytes): RecordBytes {
  formatOf(record).check(record);
  return record;
}

/** Commutative, associative and idempotent. If the result equals an argument, it is that argument, `held` first. */
export function mergeRecords(held: RecordBytes | undefined, incoming: RecordBytes): RecordBytes {
  return held ? formatOf(held).merge(held, incoming) : incoming;
}

/** Every version's content, tombstones and expired ones too, and that of an intent. */
export function contentsOf(record: RecordBytes): Content[] {
  return formatOf(record).contents(record);
}

/** The time from which the whole record reads as deleted: 0 for tombstones alone, `Infinity` if never. */
export function liveUntil(record: RecordBytes): number {
  return formatOf(record).liveUntil(record);
}

/** Whether any of its values has an expiry that this time has reached. */
export function hasExpired(record: RecordBytes, now: number): boolean {
  return formatOf(record).hasExpired(record, now);
}

/** Whether a purge may erase the record and lose nothing, once every clock has reached `expiredBy`. */
export function isDeadBy(record: RecordBytes, expiredBy: number): boolean {
  return formatOf(record).isDeadBy(record, expiredBy);
}

/** The highest stamp time of any write in the record. */
export function highestTimeOf(record: RecordBytes): number {
  return formatOf(record).highestTime(record);
}

/**
 * 52 bits that differ, all but surely, between different states of one key, and between keys if `position` is given.
 * An absent record is 0.
 */
export function digestOf(record: RecordBytes | undefined, position = ""): number {
  if (!record) return 0;
  let a = 0x811c9dc5 | 0;
  let b = 0x1b873593;
  for (let i = 0; i < position.length; i++) {
    const byte = position.charCodeAt(i);
    a = mixedA(a, byte);
    b = mixedB(b, byte, a);
  }
  for (let i = 0, length = formatOf(record).identifyingBytes(record); i < length; i++) {
    const byte = record[i] as number;
    a = mixedA(a, byte);
    b = mixedB(b, byte, a);
  }
  a = Math.imul(a ^ (b >>> 16), 0xc2b2ae35);
  b = Math.imul(b ^ (a >>> 13), 0x27d4eb2f);
  return (a >>> 12) * 2 ** 32 + ((b ^ (b >>> 16)) >>> 0) || 1;
}

function mixedA(a: number, byte: number): number {
  const product = Math.imul(a ^ byte, 0x9e3779b1);
  return product ^ (product >>> 15);
}

function mixedB(b: number, byte: number, a: number): number {
  const product = Math.imul((b + byte) | 0, 0x85ebca6b) ^ a;
  return (product << 13) | (product >>> 19);
}
