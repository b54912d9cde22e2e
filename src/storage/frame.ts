import { crc32 } from "node:zlib";
import { Reader, Writer } from "../base/bytes.js";
import type { RecordBytes } from "../model/record.js";
import type { Position } from "../ring/position.js";

/*
 * A journal file is a run of frames, one for each synced batch.
 *
 * - Header, four u32: the frame's own offset, the length of its entries, their CRC-32, and the CRC-32 of those three
 *   fields seeded with the file's number.
 * - Entry: a position, then the key's whole new record behind its length. A length of 0 drops the key.
 */
const LENGTH_AT = 4;
const ENTRIES_CRC_AT = 8;
const HEADER_CRC_AT = 12;
const HEADER_BYTES = 16;

export function startFrame(expectedBytes: number): Writer {
  return new Writer(expectedBytes).u32(0).u32(0).u32(0).u32(0);
}

/** Returns the place of the record, for `recordAt`. */
export function writeEntry(frame: Writer, position: Position, record: RecordBytes | undefined): number {
  const place = frame.latin1(position).length;
  if (record) frame.bytes(record);
  else frame.u32(0);
  return place;
}

export function finishFrame(frame: Writer, file: number, offset: number): Buffer {
  const bytes = frame.finish();
  frame.patchU32(0, offset);
  frame.patchU32(LENGTH_AT, bytes.length - HEADER_BYTES);
  frame.patchU32(ENTRIES_CRC_AT, crc32(bytes.subarray(HEADER_BYTES)));
  frame.patchU32(HEADER_CRC_AT, headerCrc(bytes, file, 0));
  return bytes;
}

/** `null` for a drop. The record aliases `bytes`. */
export function recordAt(bytes: Buffer, place: number): RecordBytes | null {
  const length = bytes.readUInt32BE(place);
  return length === 0 ? null : bytes.subarray(place + 4, place + 4 + length);
}

/** The bytes from an entry's start to its record's place. */
export function positionFieldBytes(position: Position): number {
  return 2 + position.length;
}

export function positionAt(bytes: Buffer, start: number): Position {
  return new Reader(bytes, start).latin1();
}

export function isEntryFor(bytes: Buffer, start: number, position: Position): boolean {
  if (bytes.readUInt16BE(start) !== position.length) return false;
  for (let i = 0; i < position.length; i++) if (bytes[start + 2 + i] !== position.charCodeAt(i)) return false;
  return true;
}

export function forEachEntry(frame: Buffer, action: (position: Position, place: number) => void): void {
  for (const reader = new Reader(frame, HEADER_BYTES); reader.remaining > 0; reader.skip(reader.u32())) {
    action(reader.latin1(), reader.offset);
  }
}

/** The whole frames at the start of a file, and where they end. */
export function readFrames(bytes: Buffer, file: number): { frames: Buffer[]; end: number } {
  const frames: Buffer[] = [];
  let end = 0;
  while (isHeader(bytes, file, end)) {
    const length = HEADER_BYTES + bytes.readUInt32BE(end + LENGTH_AT);
    const frame = bytes.subarray(end, end + length);
    if (frame.length < length || crc32(frame.subarray(HEADER_BYTES)) !== frame.readUInt32BE(ENTRIES_CRC_AT)) break;
    frames.push(frame);
    end += length;
  }
  return { frames, end };
}

/**
 * Tells damage from a torn write. A frame is begun only when the one before it is synced, so a later header proves
 * that the bad frame was once whole. Every offset is tried, since the bad frame's length cannot be trusted.
 */
export function hasHeaderAfter(bytes: Buffer, file: number, badOffset: number): boolean {
  for (let at = badOffset + 1; at < bytes.length; at++) if (isHeader(bytes, file, at)) return true;
  return false;
}

function isHeader(bytes: Buffer, file: number, at: number): boolean {
  return (
    at + HEADER_BYTES <= bytes.length &&
    bytes.readUInt32BE(at) === at &&
    bytes.readUInt32BE(at + HEADER_CRC_AT) === headerCrc(bytes, file, at)
  );
}

function headerCrc(bytes: Buffer, file: number, at: number): number {
  return crc32(bytes.subarray(at, at + HEADER_CRC_AT), file);
}
