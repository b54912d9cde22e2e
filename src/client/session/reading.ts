import { Reader } from "../../base/bytes.js";
import { type Content, contentLiveUntil, readContent } from "../../model/content.js";
import { OVERWRITE } from "../../model/quorum-formats.js";
import { decodeSet } from "../../model/record.js";
import { readStamp } from "../../model/stamp.js";
import { EMPTY_SET, shownContents } from "../../model/version-set.js";
import { encodeVersion, versionOfStamp } from "../../model/version-token.js";
import type { Basis, GetReply } from "../../protocol/items.js";
import type { ClusterMap } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";

/** A key as read. The contents alias a network frame. */
export interface Reading {
  /** None if the key is absent, and several in a conflict. */
  readonly contents: readonly Content[];
  readonly version: string;
  readonly basis: Basis;
}

/** A read's reply. One whose record lies among others in a frame has these too, which spare cutting it out. */
export interface Found extends GetReply {
  readonly recordBytes?: number;
  /** A reader of just the record. */
  openRecord?(): Reader;
}

export function readingOf({ map }: { readonly map: ClusterMap }, position: Position, found: Found): Reading {
  const { now, basis } = found;
  const record = found.openRecord?.() ?? (found.record && new Reader(found.record));
  const start = record?.offset ?? 0;
  // Most records are lone overwrites, which need no version set built around them.
  if (record?.remaining && record.u8() === OVERWRITE) {
    const version = versionOfStamp(readStamp(record), position, map.cluster);
    const content = readContent(record);
    if (record.remaining === 0) return { contents: contentLiveUntil(content) > now ? [content] : [], version, basis };
  }
  const set = record && record.end > start ? decodeSet(record.buffer.subarray(start, record.end)) : EMPTY_SET;
  return { contents: shownContents(set, now), version: encodeVersion(set.context, position, map.cluster), basis };
}
