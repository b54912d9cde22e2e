import type { Buffer } from "node:buffer";
import { Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import type { Position } from "../ring/position.js";
import { CONTENT_HEADER_BYTES, type Content, contentLiveUntil, KINDS, readContent, writeContent } from "./content.js";
import { readContext, writeContext } from "./context.js";
import { readStamp, type Stamp, writeStamp } from "./stamp.js";
import { compareBallots, readStrongRecord, type StrongRecord, writeStrongRecord } from "./strong-record.js";
import { highestStampIn, mergeSets, plainWrite, type Version, type VersionSet } from "./version-set.js";

/**
 * One key's state as it is stored and sent. It is encoded once and passed on as bytes. Equal states have equal bytes.
 *
 * - `PLAIN`, a lone overwrite: format (u8), stamp, content.
 * - `SET`, anything else: format (u8), context, count (u32), then each version's stamp, actor, counter and content.
 * - `STRONG`, in a strong table: format (u8), term, sequence, three times, content, count (u32), then the receipts.
 */
export type RecordBytes = Buffer;

const PLAIN = 1;
const SET = 2;
const STRONG = 3;
const TIME_AT = 1;
const ORIGIN_AT = 9;
const KIND_AT = 17;
const EXPIRY_AT = 18;
const PEER_LENGTH_AT = 13;
const PLAIN_HEADER_BYTES = KIND_AT + CONTENT_HEADER_BYTES;

export function encodePlain(stamp: Stamp, content: Content): RecordBytes {
  const writer = new Writer(PLAIN_HEADER_BYTES + content.bytes.length).u8(PLAIN);
  writeStamp(writer, stamp);
  writeContent(writer, content);
  return writer.finish();
}

export function encodeSet({ context, versions }: VersionSet): RecordBytes {
  const [first] = versions;
  const hasDots = context.vector.length + context.dots.length > 0;
  if (first && !first.dot && !hasDots && versions.length === 1) return encodePlain(first.stamp, first.content);
  const writer = new Writer(versions.reduce((sum, { content }) => sum + content.bytes.length + 64, 128)).u8(SET);
  writeContext(writer, context);
  writer.u32(versions.length);
  for (const { stamp, dot, content } of versions) {
    writeStamp(writer, stamp);
    writer.f64(dot?.actor ?? 0).f64(dot?.counter ?? 0);
    writeContent(writer, content);
  }
  return writer.finish();
}

/** Throws `invalid` on bytes that are no record. The values alias `record`. */
export function decodeSet(record: RecordBytes): VersionSet {
  const reader = new Reader(record);
  const format = reader.u8();
  let set: VersionSet;
  if (format === PLAIN) set = plainWrite(readStamp(reader), readContent(reader));
  else if (format === SET) set = { context: readContext(reader), versions: reader.list(readVersion) };
  else throw new RingletError("invalid", `Malformed record: unknown format ${format}`);
  if (reader.remaining > 0) throw new RingletError("invalid", "Malformed record: bytes follow its end");
  return set;
}

export function encodeStrong(record: StrongRecord): RecordBytes {
  const { content, receipts } = record.state;
  return writeStrongRecord(new Writer(96 + content.bytes.length + 65 * receipts.length).u8(STRONG), record).finish();
}

export function decodeStrong(record: RecordBytes, receipts: "read" | "skip"): StrongRecord {
  if (!isStrong(record)) throw new RingletError("invalid", "Malformed record: it is not of a strong table");
  return readStrongRecord(new Reader(record, 1), receipts);
}

export function isStrong(record: RecordBytes): boolean {
  return record[0] === STRONG;
}

/** For a record that came from outside: once stored, it must never trip a later merge. */
export function checkRecord(record: RecordBytes): RecordBytes {
  const isWholePlain =
    record[0] === PLAIN &&
    record.length >= PLAIN_HEADER_BYTES &&
    record.readUInt32BE(PLAIN_HEADER_BYTES - 4) === record.length - PLAIN_HEADER_BYTES &&
    record.length - PLAIN_HEADER_BYTES <= MAX_VALUE_BYTES &&
    (record[KIND_AT] as number) < KINDS.length &&
    isWholeAt(record, TIME_AT) &&
    isWholeAt(record, ORIGIN_AT) &&
    isWholeAt(record, EXPIRY_AT);
  if (isStrong(record)) decodeStrong(record, "read");
  else if (!isWholePlain) decodeSet(record);
  return record;
}

/** Commutative, associative and idempotent. If the result equals an argument, it is that argument, `held` first. */
export function mergeRecords(held: RecordBytes | undefined, incoming: RecordBytes): RecordBytes {
  if (!held) return incoming;
  if (held[0] === PLAIN && incoming[0] === PLAIN) {
    const lead = incoming.readDoubleBE(TIME_AT) - held.readDoubleBE(TIME_AT);
    if (lead !== 0) return lead > 0 ? incoming : held;
  }
  if (isStrong(held)) {
    const [a, b] = [decodeStrong(held, "skip"), decodeStrong(incoming, "skip")];
    return (compareBallots(b.ballot, a.ballot) || b.sequence - a.sequence) > 0 ? incoming : held;
  }
  if (held.equals(incoming)) return held;
  const merged = encodeSet(mergeSets(decodeSet(held), decodeSet(incoming)));
  if (merged.equals(held)) return held;
  return merged.equals(incoming) ? incoming : merged;
}

/** Every version's content, tombstones and expired ones too. */
export function contentsOf(record: RecordBytes): Content[] {
  if (isStrong(record)) return [decodeStrong(record, "skip").state.content];
  return decodeSet(record).versions.map(({ content }) => content);
}

/** The time from which the whole record reads as deleted: 0 for tombstones alone, `Infinity` if never. */
export function liveUntil(record: RecordBytes): number {
  if (record[0] === PLAIN) {
    return record[KIND_AT] === 0 ? 0 : record.readDoubleBE(EXPIRY_AT) || Number.POSITIVE_INFINITY;
  }
  return contentsOf(record).reduce((latest, content) => Math.max(latest, contentLiveUntil(content)), 0);
}

/** Whether any of its values has an expiry that this time has reached. */
export function hasExpired(record: RecordBytes, now: number): boolean {
  const isPast = (until: number): boolean => until > 0 && until <= now;
  return record[0] === PLAIN ? isPast(liveUntil(record)) : contentsOf(record).map(contentLiveUntil).some(isPast);
}

/** The highest stamp time of any write in the record. */
export function highestTimeOf(record: RecordBytes): number {
  if (isStrong(record)) return decodeStrong(record, "skip").state.time;
  return record[0] === PLAIN ? record.readDoubleBE(TIME_AT) : highestStampIn(decodeSet(record)).time;
}

/**
 * 52 bits that differ, all but surely, between different states of one key, and between keys if `position` is given.
 * An absent record is 0. A stamp names its value, so only a `SET` is read to its end.
 */
export function digestOf(record: RecordBytes | undefined, position = ""): number {
  if (!record) return 0;
  let a = 0x811c9dc5 | 0;
  let b = 0x1b873593;
  const length = position.length + identifyingBytes(record);
  for (let i = 0; i < length; i++) {
    const byte = i < position.length ? position.charCodeAt(i) : (record[i - position.length] as number);
    a = Math.imul(a ^ byte, 0x9e3779b1);
    a ^= a >>> 15;
    b = Math.imul(b + byte, 0x85ebca6b) ^ a;
    b = (b << 13) | (b >>> 19);
  }
  a = Math.imul(a ^ (b >>> 16), 0xc2b2ae35);
  b = Math.imul(b ^ (a >>> 13), 0x27d4eb2f);
  return (a >>> 12) * 2 ** 32 + ((b ^ (b >>> 16)) >>> 0) || 1;
}

function isWholeAt(record: RecordBytes, at: number): boolean {
  return (record[at] as number) < 0x80 && Number.isSafeInteger(record.readDoubleBE(at));
}

function identifyingBytes(record: RecordBytes): number {
  if (record[0] === PLAIN) return PLAIN_HEADER_BYTES;
  return isStrong(record) ? PEER_LENGTH_AT + 2 + record.readUInt16BE(PEER_LENGTH_AT) + 8 : record.length;
}

function readVersion(reader: Reader): Version {
  const stamp = readStamp(reader);
  const dot = { actor: reader.whole(), counter: reader.whole() };
  return { stamp, dot: dot.counter === 0 ? undefined : dot, content: readContent(reader) };
}

export interface StoredItem {
  readonly position: Position;
  readonly record: RecordBytes;
}
