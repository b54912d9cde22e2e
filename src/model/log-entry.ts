// A change as it stands in a shard: length (u32), its offset's low bits (u32), when it was appended, then the change.
import { Reader, type Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import type { Position } from "../ring/position.js";
import { CHANGE_TYPES, type ChangeType, type PendingChange } from "./changes.js";
import { type Content, readContent, writeContent } from "./content.js";

export interface LogEntry {
  /** Where it begins in its shard. */
  readonly offset: number;
  /** Where the next one begins. */
  readonly next: number;
  /** By a majority of the shard's clocks. The time that it is kept for counts from here. */
  readonly appendedAt: number;
  readonly counter: number;
  readonly position: Position;
  readonly type: ChangeType;
  /** The wall time of the write. */
  readonly time: number;
  readonly version: number;
  /** A tombstone where there is no value. */
  readonly content: Content;
  readonly previous: Content;
}

/** The part of an entry that `lengthOfEntry` needs. */
export const ENTRY_PREFIX_BYTES = 8;
const ID_AT = 16;
const MAX_ENTRY_BYTES = 2 * MAX_VALUE_BYTES + 8192;

/** The shard fills in the rest with `placeEntry`. */
export function writeEntry(writer: Writer, position: Position, change: PendingChange, content: Content): void {
  const start = writer.length;
  writer.u32(0).u32(0).f64(0).f64(change.counter).latin1(position);
  writer.u8(CHANGE_TYPES.indexOf(change.type)).f64(change.time).f64(change.version);
  writeContent(writer, content);
  writeContent(writer, change.previous);
  writer.patchU32(start, writer.length - start);
}

export function placeEntry(bytes: Buffer, at: number, offset: number, appendedAt: number): void {
  bytes.writeUInt32BE(offset % 2 ** 32, at + 4);
  bytes.writeDoubleBE(appendedAt, at + 8);
}

/** An offset may come from a user. One that is inside an entry would have some value's bytes read as changes. */
export function lengthOfEntry(bytes: Buffer, at: number, offset: number): number {
  const length = bytes.length - at < ENTRY_PREFIX_BYTES ? 0 : bytes.readUInt32BE(at);
  if (length > ID_AT && length <= MAX_ENTRY_BYTES && bytes.readUInt32BE(at + 4) === offset % 2 ** 32) return length;
  throw invalid(`No change begins at offset ${offset} of this shard`);
}

/** The whole entries in bytes that begin at `from` in their shard. */
export function readEntries(bytes: Buffer, from: number): LogEntry[] {
  const entries: LogEntry[] = [];
  const reader = new Reader(bytes);
  for (let at = 0; bytes.length - at >= ENTRY_PREFIX_BYTES; ) {
    const end = at + lengthOfEntry(bytes, at, from + at);
    if (end > bytes.length) break;
    reader.offset = at + ENTRY_PREFIX_BYTES;
    reader.end = end;
    entries.push({
      offset: from + at,
      next: from + end,
      appendedAt: reader.f64(),
      counter: reader.whole(),
      position: reader.latin1(),
      type: reader.oneOf(CHANGE_TYPES),
      time: reader.whole(),
      version: reader.whole(),
      content: readContent(reader),
      previous: readContent(reader),
    });
    at = end;
  }
  return entries;
}

/** An entry on its way to a shard. */
export interface SentEntry extends Pick<LogEntry, "counter" | "position"> {
  readonly bytes: Buffer;
}

export function splitEntries(bytes: Buffer): SentEntry[] {
  const entries: SentEntry[] = [];
  for (const reader = new Reader(bytes); reader.remaining > 0; ) {
    const at = reader.skip(lengthOfEntry(bytes, reader.offset, 0));
    const id = new Reader(bytes, at + ID_AT, reader.offset);
    entries.push({ counter: id.whole(), position: id.latin1(), bytes: bytes.subarray(at, reader.offset) });
  }
  return entries;
}
