// A write arrives as bytes that any program may have laid out. What is let in here must never trip a later request.

import { RingletError } from "../base/errors.js";
import { type Content, LAST_DATE_MS } from "../model/content.js";
import { highestCredibleTime, type Stamp } from "../model/stamp.js";
import { isLog } from "../ring/change-logs.js";
import type { ClusterMap, Table } from "../ring/cluster-map.js";
import { checkFeature, LONG_KEYS } from "../ring/features.js";
import { checkItemPosition, hasLongKey } from "../ring/keys.js";
import type { Position } from "../ring/position.js";

export function validateWrite(
  map: ClusterMap,
  table: Table,
  write: { position: Position; stamp: Pick<Stamp, "time"> },
  now: number,
): void {
  checkItemPosition(table, write.position);
  if (table.indexOf !== undefined && isLog(table)) throw new RingletError("invalid", "Only peers write to a log");
  // An index entry is longer than its item's position, and an older peer has room for that.
  if (table.indexOf === undefined && hasLongKey(table, write.position)) checkFeature(map, LONG_KEYS, []);
  if (write.stamp.time <= highestCredibleTime(now)) return;
  // Not `invalid`: a write that was raised above a stamp at the very limit is in order a moment later.
  throw new RingletError("unavailable", "The write is stamped over 100 years ahead of this peer: correct the clocks");
}

export function validateExpiry<T extends Pick<Content, "expiresAt">>(content: T): T {
  if (content.expiresAt > LAST_DATE_MS) throw new RingletError("invalid", "The ttl is too long");
  return content;
}
