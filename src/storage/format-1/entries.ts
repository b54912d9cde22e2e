import type { Buffer } from "node:buffer";
import { Reader } from "../../base/bytes.js";
import { invalid } from "../../base/errors.js";
import { checkRecord, type RecordBytes } from "../../model/record.js";
import type { Position } from "../../ring/position.js";

const MAX_POSITION_BYTES = 1800;

/** A key's whole record. With none, the key is dropped. */
export type Entry = readonly [Position, RecordBytes | undefined];

/** Reads a run of positions and records, each behind its length. Throws `invalid` if one is malformed. */
export function entriesIn(bytes: Buffer): Entry[] {
  const entries: Entry[] = [];
  for (const reader = new Reader(bytes); reader.remaining > 0; ) {
    const position = reader.latin1();
    const record = reader.bytes();
    if (position.length === 0 || position.length > MAX_POSITION_BYTES) throw invalid("Malformed position");
    entries.push([position, record.length > 0 ? checkRecord(record) : undefined]);
  }
  return entries;
}
