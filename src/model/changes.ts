// The changes that an item's record holds until they are in its table's log.
import type { Reader, Writer } from "../base/bytes.js";
import { type Content, readContent, writeContent } from "./content.js";

/** A type is stored as its index here. */
export const CHANGE_TYPES = ["put", "delete", "expire"] as const;
export type ChangeType = (typeof CHANGE_TYPES)[number];

/** The floor of a change that was made with no recent word from its shard. It cannot be appended until it has one. */
export const NO_FLOOR = -1;

/** Its new content is the next change's `previous`, or after the last one, the item's. So a record holds each value once. */
export interface PendingChange {
  readonly type: ChangeType;
  /** Rises with each change of the item, even across a purge. With the item's position, it is the change's id. */
  readonly counter: number;
  /** If the change is in its shard already, it stands at this offset or later. */
  readonly floor: number;
  /** The wall time of the write. */
  readonly time: number;
  /** The item's version after it. */
  readonly version: number;
  readonly previous: Content;
}

export interface PendingChanges {
  /** The id of the log's table. Each switching on makes a new one. */
  readonly log: number;
  /** Oldest first, and never empty. */
  readonly list: readonly PendingChange[];
}

/** What `writePending` writes for a change, besides its previous value's bytes. */
export const PENDING_CHANGE_BYTES = 46;

export function writePending(writer: Writer, { log, list }: PendingChanges): void {
  writer.u32(log).list(list, writeChange);
}

export function readPending(reader: Reader): PendingChanges {
  return { log: reader.u32(), list: reader.list(readChange) };
}

function writeChange(writer: Writer, { type, counter, floor, time, version, previous }: PendingChange): void {
  writer.u8(CHANGE_TYPES.indexOf(type)).f64(counter);
  writeContent(
    writer
      .f64(floor - NO_FLOOR)
      .f64(time)
      .f64(version),
    previous,
  );
}

function readChange(reader: Reader): PendingChange {
  return {
    type: reader.oneOf(CHANGE_TYPES),
    counter: reader.whole(),
    floor: reader.whole() + NO_FLOOR,
    time: reader.whole(),
    version: reader.whole(),
    previous: readContent(reader),
  };
}
