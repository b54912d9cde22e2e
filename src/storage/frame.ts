// A journal file is a run of frames, one for each synced batch.
// - Header, four u32: the frame's own offset, the length of its changes, their CRC-32, and the CRC-32 of those three
//   fields seeded with the file's number.
// - Change: an entry with the key's whole new record, then the share of the digests that the record before it had. With
//   that, a replay brings the digests up to date and reads no sorted file.

import { Reader } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { checkRecord } from "../model/record.js";
import type { Position } from "../ring/position.js";
import { crc32 } from "./checksum.js";
import { Bytes, MAX_POSITION_BYTES, slotHash } from "./entry.js";
import { readShare, type Share, shareOf } from "./range-digest.js";

const LENGTH_AT = 4;
const CHANGES_CRC_AT = 8;
const HEADER_CRC_AT = 12;
export const FRAME_HEADER_BYTES = 16;

/** One write, with its effect on the digests. */
export interface Change {
  readonly position: Position;
  /** Of its entry, in the frame. */
  readonly at: number;
  /** Its key's `slotHash`. */
  readonly hash: number;
  readonly before: Share | undefined;
  readonly after: Share | undefined;
}

/** Changes, and the bytes of the frame that has their entries. */
export interface Changes {
  readonly bytes: Bytes;
  readonly length: number;
  readonly changes: readonly Change[];
}

/** Fills in the header, for which the frame has left room. */
export function sealFrame(frame: Buffer, file: number, offset: number): Buffer {
  frame.writeUInt32BE(offset, 0);
  frame.writeUInt32BE(frame.length - FRAME_HEADER_BYTES, LENGTH_AT);
  frame.writeUInt32BE(crc32(frame.subarray(FRAME_HEADER_BYTES)), CHANGES_CRC_AT);
  frame.writeUInt32BE(headerCrc(frame, file, 0), HEADER_CRC_AT);
  return frame;
}

/** Throws `invalid` or `too-large` on a malformed frame. A checksum proves only that these bytes were written. */
export function changesIn(frame: Buffer): Changes {
  const bytes = new Bytes(frame);
  const changes: Change[] = [];
  for (const reader = new Reader(frame, FRAME_HEADER_BYTES); reader.remaining > 0; ) {
    const at = reader.offset;
    const position = reader.latin1();
    const record = reader.bytes();
    if (position.length === 0 || position.length > MAX_POSITION_BYTES) throw invalid("Malformed position");
    const after = record.length > 0 ? shareOf(position, checkRecord(record)) : undefined;
    changes.push({ position, at, hash: slotHash(bytes.view, at), before: readShare(reader), after });
  }
  return { bytes, length: frame.length, changes };
}

export interface Frame {
  readonly offset: number;
  readonly length: number;
  /** Absent if only its header is sound. */
  readonly bytes: Buffer | undefined;
}

/**
 * Every frame whose header is sound, in the bytes that a journal file has from `start` on. After bad bytes each offset is
 * tried, since no length can be trusted there.
 */
export function* framesIn(journal: Buffer, file: number, start = 0): Generator<Frame> {
  for (let at = 0; at + FRAME_HEADER_BYTES <= journal.length; ) {
    const offset = start + at;
    const isHeader =
      journal.readUInt32BE(at) === offset && journal.readUInt32BE(at + HEADER_CRC_AT) === headerCrc(journal, file, at);
    if (!isHeader) {
      at++;
      continue;
    }
    const length = FRAME_HEADER_BYTES + journal.readUInt32BE(at + LENGTH_AT);
    const bytes = journal.subarray(at, at + length);
    const isSound =
      bytes.length === length && crc32(bytes.subarray(FRAME_HEADER_BYTES)) === bytes.readUInt32BE(CHANGES_CRC_AT);
    yield { offset, length, bytes: isSound ? bytes : undefined };
    at += length;
  }
}

function headerCrc(bytes: Buffer, file: number, at: number): number {
  return crc32(bytes.subarray(at, at + HEADER_CRC_AT), file);
}
