import { f64At, Reader, u32At, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import {
  CONTENT_HEADER_BYTES,
  type Content,
  expiresBy,
  KINDS,
  readContent,
  skipContent,
  writeContent,
} from "./content.js";
import { contextBytes, readContext, skipContext, writeContext } from "./context.js";
import type { RecordBytes, RecordFormat } from "./record-format.js";
import { readStamp, type Stamp, writeStamp } from "./stamp.js";
import { highestStampIn, mergeSets, overwrite, supersedes, type Version, type VersionSet } from "./version-set.js";

/** A lone overwrite: format (u8), stamp, content. */
export const OVERWRITE = 1;
/** Any other version set: format (u8), context, count (u32), then each version's stamp, actor, counter and content. */
const VERSION_SET = 2;
const TIME_AT = 1;
const ORIGIN_AT = 9;
const KIND_AT = 17;
const EXPIRY_AT = 18;
/** A version's stamp and dot. */
const VERSION_HEAD_BYTES = 4 * 8;
export const OVERWRITE_HEADER_BYTES = KIND_AT + CONTENT_HEADER_BYTES;

export function encodeOverwrite(stamp: Stamp, content: Content): RecordBytes {
  const writer = new Writer(OVERWRITE_HEADER_BYTES + content.bytes.length).u8(OVERWRITE);
  writeContent(writeStamp(writer, stamp), content);
  return writer.finish();
}

export function encodeSet({ context, versions }: VersionSet): RecordBytes {
  const [first] = versions;
  const hasDots = context.vector.length + context.dots.length > 0;
  if (first && !first.dot && !hasDots && versions.length === 1) return encodeOverwrite(first.stamp, first.content);
  let bytes = 1 + contextBytes(context) + 4;
  for (const { content } of versions) bytes += VERSION_HEAD_BYTES + CONTENT_HEADER_BYTES + content.bytes.length;
  const writer = new Writer(bytes);
  writeContext(writer.u8(VERSION_SET), context);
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
  return readSet(record, readContent);
}

/** As `decodeSet`, with a tombstone for each content. Cutting the values out is much of the cost of decoding. */
function outlineOf(record: RecordBytes): VersionSet {
  return readSet(record, skipContent);
}

function readSet(record: RecordBytes, contentAt: typeof readContent): VersionSet {
  const reader = new Reader(record);
  const format = reader.u8();
  let set: VersionSet;
  if (format === OVERWRITE) set = overwrite(readStamp(reader), contentAt(reader));
  else if (format === VERSION_SET)
    set = { context: readContext(reader), versions: reader.list(() => readVersion(reader, contentAt)) };
  else throw new RingletError("invalid", `Malformed record: unknown format ${format}`);
  if (reader.remaining > 0) throw new RingletError("invalid", "Malformed record: bytes follow its end");
  return set;
}

export class VersionSetFormat implements RecordFormat {
  check(record: RecordBytes): void {
    outlineOf(record);
  }

  merge(held: RecordBytes, incoming: RecordBytes): RecordBytes {
    const next = outlineOf(incoming);
    if (next.versions.length > 0 && supersedes(next, outlineOf(held))) return incoming;
    if (held.equals(incoming)) return held;
    const merged = encodeSet(mergeSets(decodeSet(held), decodeSet(incoming)));
    if (merged.equals(held)) return held;
    return merged.equals(incoming) ? incoming : merged;
  }

  contents(record: RecordBytes): Content[] {
    return decodeSet(record).versions.map(({ content }) => content);
  }

  liveUntil(record: RecordBytes): number {
    const reader = readerAtVersions(record);
    let latest = 0;
    for (let left = reader.u32(); left > 0; left--) latest = Math.max(latest, readLiveUntil(reader));
    return latest;
  }

  hasExpired(record: RecordBytes, now: number): boolean {
    const reader = readerAtVersions(record);
    for (let left = reader.u32(); left > 0; left--) if (expiresBy(readLiveUntil(reader), now)) return true;
    return false;
  }

  highestTime(record: RecordBytes): number {
    return highestStampIn(outlineOf(record)).time;
  }

  identifyingBytes(record: RecordBytes): number {
    return record.length;
  }

  /** A record with any live version stays whole, tombstones and all. */
  isDeadBy(record: RecordBytes, expiredBy: number): boolean {
    return this.liveUntil(record) <= expiredBy;
  }
}

/** Most records are lone overwrites, so this reads their fields at fixed offsets, with no decoding. */
export class OverwriteFormat extends VersionSetFormat {
  override check(record: RecordBytes): void {
    const isWellFormed =
      record.length >= OVERWRITE_HEADER_BYTES &&
      u32At(record, OVERWRITE_HEADER_BYTES - 4) === record.length - OVERWRITE_HEADER_BYTES &&
      record.length - OVERWRITE_HEADER_BYTES <= MAX_VALUE_BYTES &&
      (record[KIND_AT] as number) < KINDS.length &&
      isWholeAt(record, TIME_AT) &&
      isWholeAt(record, ORIGIN_AT) &&
      isWholeAt(record, EXPIRY_AT);
    // Decoding names the fault.
    if (!isWellFormed) super.check(record);
  }

  override merge(held: RecordBytes, incoming: RecordBytes): RecordBytes {
    if (incoming[0] !== OVERWRITE) return super.merge(held, incoming);
    const lead = f64At(incoming, TIME_AT) - f64At(held, TIME_AT) || f64At(incoming, ORIGIN_AT) - f64At(held, ORIGIN_AT);
    if (lead === 0) return super.merge(held, incoming);
    return lead > 0 ? incoming : held;
  }

  override contents(record: RecordBytes): Content[] {
    const kind = KINDS[record[KIND_AT] as number] as Content["kind"];
    return [{ kind, expiresAt: f64At(record, EXPIRY_AT), bytes: record.subarray(OVERWRITE_HEADER_BYTES) }];
  }

  override liveUntil(record: RecordBytes): number {
    return record[KIND_AT] === 0 ? 0 : f64At(record, EXPIRY_AT) || Number.POSITIVE_INFINITY;
  }

  override hasExpired(record: RecordBytes, now: number): boolean {
    return expiresBy(this.liveUntil(record), now);
  }

  override highestTime(record: RecordBytes): number {
    return f64At(record, TIME_AT);
  }

  /** A stamp names one write, so the value's bytes add nothing. */
  override identifyingBytes(): number {
    return OVERWRITE_HEADER_BYTES;
  }
}

const overwriteFormat = new OverwriteFormat();

/** For a record from an outsider, who may write no other format. */
export function checkOverwrite(record: RecordBytes): RecordBytes {
  if (record[0] !== OVERWRITE) throw new RingletError("invalid", "Malformed record: expected a plain put or delete");
  overwriteFormat.check(record);
  return record;
}

/** Its stamp's time, and its expiry. */
export function headOfOverwrite(record: RecordBytes): { readonly time: number; readonly expiresAt: number } {
  return { time: f64At(record, TIME_AT), expiresAt: f64At(record, EXPIRY_AT) };
}

function isWholeAt(record: RecordBytes, at: number): boolean {
  return (record[at] as number) < 0x80 && Number.isSafeInteger(f64At(record, at));
}

/** Every read and write of a record asks how long it lives, so that is read in place. */
function readerAtVersions(record: RecordBytes): Reader {
  const reader = new Reader(record);
  const format = reader.u8();
  if (format !== VERSION_SET) throw new RingletError("invalid", `Malformed record: unknown format ${format}`);
  skipContext(reader);
  return reader;
}

function readLiveUntil(reader: Reader): number {
  reader.skip(VERSION_HEAD_BYTES);
  const kind = reader.oneOf(KINDS);
  const expiresAt = reader.whole();
  reader.skip(reader.u32());
  return kind === "tombstone" ? 0 : expiresAt || Number.POSITIVE_INFINITY;
}

function readVersion(reader: Reader, contentAt: typeof readContent): Version {
  const stamp = readStamp(reader);
  const dot = { actor: reader.whole(), counter: reader.whole() };
  return { stamp, dot: dot.counter === 0 ? undefined : dot, content: contentAt(reader) };
}
