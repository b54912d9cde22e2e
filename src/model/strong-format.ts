import { f64At, Reader, u32At, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { PENDING_CHANGE_BYTES } from "./changes.js";
import {
  CONTENT_HEADER_BYTES,
  type Content,
  expiresBy,
  KINDS,
  NEVER,
  readLongContent,
  writeContent,
} from "./content.js";
import { checkDelta } from "./delta.js";
import { OVERWRITE } from "./quorum-formats.js";
import type { RecordBytes, RecordFormat } from "./record-format.js";
import {
  compareBallots,
  RECEIPT_BYTES,
  type Receipt,
  readBallot,
  readReceipt,
  type StrongRecord,
  skipReceipt,
  withReturned,
  writeBallot,
  writeReceipt,
} from "./strong-record.js";
import { readWork, type Work, writeWork } from "./work.js";

/**
 * A strong table's record: format (u8), ballot, sequence, three times, content, count (u32), then the receipts. If any
 * of those has a returned value, there follow `heldUntil`, a count, and for each the receipt's index and the delta.
 */
export const STRONG = 3;
/** The same, with unfinished work behind its length between the times and the content. Needs feature level 2. */
const WITH_WORK = 4;
const COUNTER_AT = 5;
const PEER_LENGTH_AT = 13;
/** The sequence and the three times. */
const NUMBERS_BYTES = 4 * 8;
const STAMP_BYTES = 2 * 8;
/** What `writeWork` writes before any changes, if there is no due time, intent or decision. */
const NO_WORK_BYTES = Buffer.alloc(8 + 1 + 4);

export function isStrong(record: RecordBytes): boolean {
  return record[0] === STRONG || record[0] === WITH_WORK;
}

/** Takes a record of any format. */
export function hasWork(record: RecordBytes): boolean {
  return record[0] === WITH_WORK;
}

/** Takes a record of any format. */
export function hasIntent(record: RecordBytes): boolean {
  return hasWork(record) && decodeStrong(record, "skip").state.work?.intent !== undefined;
}

/** `Work.dueAt`, of a record that has work. It follows the work's length. */
export function dueTimeOf(record: RecordBytes): number {
  return f64At(record, sequenceAt(record) + NUMBERS_BYTES + 4);
}

/** Whether its work is changes alone. Takes a record of any format. */
export function hasOnlyChanges(record: RecordBytes): boolean {
  if (!hasWork(record)) return false;
  const at = sequenceAt(record) + NUMBERS_BYTES + 4;
  if (u32At(record, at - 4) <= NO_WORK_BYTES.length) return false;
  for (let i = 0; i < NO_WORK_BYTES.length; i++) if (record[at + i] !== NO_WORK_BYTES[i]) return false;
  return true;
}

/**
 * What follows a record that `hasOnlyChanges`, once they are delivered. Any expiry is then its work. It has the next
 * sequence number, which no owner uses, so every replica can make it alone and it wins a merge with the record.
 */
export function withoutChanges(record: RecordBytes): RecordBytes {
  const at = sequenceAt(record);
  const workAt = at + NUMBERS_BYTES;
  const contentAt = workAt + 4 + u32At(record, workAt);
  const dueAt = f64At(record, contentAt + 1);
  const keptTo = dueAt === NEVER ? workAt : workAt + 4 + NO_WORK_BYTES.length;
  const cleared = Buffer.allocUnsafe(keptTo + record.length - contentAt);
  record.copy(cleared, 0, 0, keptTo);
  record.copy(cleared, keptTo, contentAt);
  cleared.writeDoubleBE(f64At(record, at) + 1, at);
  if (dueAt === NEVER) cleared[0] = STRONG;
  else cleared.writeDoubleBE(dueAt, cleared.writeUInt32BE(NO_WORK_BYTES.length, workAt));
  return cleared;
}

// Each replica merges and digests every record that it stores. So those read single fields in place, and decode nothing.
function sequenceAt(record: RecordBytes): number {
  return PEER_LENGTH_AT + 2 + record.readUInt16BE(PEER_LENGTH_AT);
}

/** The journal counts on a malformed record throwing here, so this checks each field that it passes. */
function readerAtContent(record: RecordBytes): Reader {
  const reader = new Reader(record, COUNTER_AT);
  reader.whole();
  reader.skip(record.readUInt16BE(reader.skip(2)));
  for (let left = NUMBERS_BYTES; left > 0; left -= 8) reader.whole();
  if (hasWork(record)) reader.skip(reader.u32());
  return reader;
}

export function haveSameBallot(a: RecordBytes, b: RecordBytes): boolean {
  for (let at = 1, end = sequenceAt(a); at < end; at++) if (a[at] !== b[at]) return false;
  return true;
}

/** The item as a page shows it: a lone overwrite, stamped with its version. It is built in place, which spoils `record`. */
export function intoOverwrite(record: RecordBytes): RecordBytes {
  const reader = readerAtContent(record);
  const start = reader.offset - 1 - STAMP_BYTES;
  const version = f64At(record, sequenceAt(record) + 16);
  reader.skip(CONTENT_HEADER_BYTES - 4);
  reader.skip(reader.u32());
  record[start] = OVERWRITE;
  record.writeDoubleBE(0, record.writeDoubleBE(version, start + 1));
  return record.subarray(start, reader.offset);
}

export function encodeStrong({ ballot, sequence, state }: StrongRecord): RecordBytes {
  const { work } = state;
  const bytes = 96 + state.content.bytes.length + RECEIPT_BYTES * state.receipts.length + (work ? roomFor(work) : 0);
  const writer = new Writer(bytes).u8(work ? WITH_WORK : STRONG);
  writeBallot(writer, ballot).f64(sequence).f64(state.time).f64(state.version).f64(state.forgotten);
  if (work) {
    const start = writer.u32(0).length;
    writeWork(writer, work);
    writer.patchU32(start - 4, writer.length - start);
  }
  writeContent(writer, state.content);
  writer.list(state.receipts, writeReceipt);
  if (state.receipts.some(({ returned }) => returned)) writeReturned(writer, state.receipts);
  return writer.finish();
}

/** A guess. The writer grows if it is too low. */
function roomFor({ intent, decisions, changes }: Work): number {
  let bytes = 32 + (intent ? 96 + (intent.write?.content.bytes.length ?? 0) : 0) + 96 * decisions.length;
  for (const { previous } of changes?.list ?? []) bytes += PENDING_CHANGE_BYTES + previous.bytes.length;
  return bytes;
}

/** With "skip" the receipts are left unread, and with "head" the work too: most callers need only the ballot or content. */
type Depth = "read" | "skip" | "head";

export function decodeStrong(record: RecordBytes, receipts: Depth): StrongRecord {
  if (!isStrong(record)) throw new RingletError("invalid", "Malformed record: it is not of a strong table");
  return readStrong(new Reader(record, 1), receipts);
}

/** When the last of the record's earlier values lapses, or `Infinity` if it holds none. */
export function heldUntil(record: RecordBytes): number {
  const reader = new Reader(record, 1);
  readStrong(reader, "head");
  for (let left = reader.u32(); left > 0; left--) skipReceipt(reader);
  return (reader.remaining > 0 && reader.whole()) || Number.POSITIVE_INFINITY;
}

function readStrong(reader: Reader, receipts: Depth): StrongRecord {
  const ballot = readBallot(reader);
  const sequence = reader.whole();
  const state = {
    time: reader.whole(),
    version: reader.whole(),
    forgotten: reader.whole(),
    work: hasWork(reader.buffer) ? readSizedWork(reader, receipts) : undefined,
    content: readLongContent(reader),
    receipts: receipts === "read" ? reader.list(readReceipt) : [],
  };
  if (receipts === "read" && reader.remaining > 0) readReturned(reader, state.receipts);
  return { ballot, sequence, state };
}

function readSizedWork(reader: Reader, depth: Depth): Work | undefined {
  const start = reader.skip(reader.u32());
  return depth === "head" ? undefined : readWork(new Reader(reader.buffer, start, reader.offset));
}

function writeReturned(writer: Writer, receipts: readonly Receipt[]): void {
  let [until, count] = [0, 0];
  for (const { returned, keepUntil } of receipts) {
    if (returned) count++;
    if (returned?.length) until = Math.max(until, keepUntil);
  }
  writer.f64(until).u32(count);
  for (const [index, { returned }] of receipts.entries()) {
    if (returned) writer.u32(index).bytes(returned);
  }
}

function readReturned(reader: Reader, receipts: Receipt[]): void {
  reader.whole();
  for (let left = reader.u32(); left > 0; left--) {
    const index = reader.u32();
    const receipt = receipts[index];
    if (!receipt) throw new RingletError("invalid", "Malformed record: a returned value fits no receipt");
    receipts[index] = withReturned(receipt, reader.bytes());
  }
}

export class StrongFormat implements RecordFormat {
  check(record: RecordBytes): void {
    const { content, receipts } = decodeStrong(record, "read").state;
    receipts.reduceRight((base, { returned }) => (returned ? checkDelta(returned, base) : base), content.bytes.length);
  }

  merge(held: RecordBytes, incoming: RecordBytes): RecordBytes {
    if (isStrong(incoming) && haveSameBallot(held, incoming)) {
      const at = sequenceAt(held);
      return f64At(incoming, at) > f64At(held, at) ? incoming : held;
    }
    const [a, b] = [decodeStrong(held, "head"), decodeStrong(incoming, "head")];
    return (compareBallots(b.ballot, a.ballot) || b.sequence - a.sequence) > 0 ? incoming : held;
  }

  /** A commit is acknowledged before its intents are resolved, so an index without their content would miss it. */
  contents(record: RecordBytes): Content[] {
    const { content, work } = decodeStrong(record, "skip").state;
    return work?.intent?.write ? [content, work.intent.write.content] : [content];
  }

  /** A tombstone with work cannot be purged, so it must not count as dead and set purges going. */
  liveUntil(record: RecordBytes): number {
    const reader = readerAtContent(record);
    const kind = reader.oneOf(KINDS);
    const expiresAt = reader.whole();
    reader.skip(reader.u32());
    if (kind === "tombstone") return hasWork(record) ? Number.POSITIVE_INFINITY : 0;
    return expiresAt === NEVER ? Number.POSITIVE_INFINITY : expiresAt;
  }

  hasExpired(record: RecordBytes, now: number): boolean {
    return expiresBy(this.liveUntil(record), now);
  }

  highestTime(record: RecordBytes): number {
    return f64At(record, sequenceAt(record) + 8);
  }

  /** An owner proposes one state for each sequence number, so the ballot and the sequence name the state. */
  identifyingBytes(record: RecordBytes): number {
    return sequenceAt(record) + 8;
  }

  /**
   * Only its owner may expire a strong item, so only a tombstone is dead. The record alone remembers an idempotency
   * key, so erasing it before such a receipt lapses would let a retry apply twice. Work would never be finished.
   */
  isDeadBy(record: RecordBytes, expiredBy: number): boolean {
    if (hasWork(record)) return false;
    const { content, receipts } = decodeStrong(record, "read").state;
    return (
      content.kind === "tombstone" &&
      receipts.every(({ request, keepUntil }) => request === 0 || keepUntil <= expiredBy)
    );
  }
}
