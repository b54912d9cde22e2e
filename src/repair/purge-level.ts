// What a purge may erase, and its changes to the map.

import { highestTimeOf, isDeadBy, type RecordBytes } from "../model/record.js";
import type { RangeName } from "../protocol/purge.js";
import type { ClusterMap, PurgeLevel, Range } from "../ring/cluster-map.js";
import { editRanges, withTables } from "../ring/next-map.js";
import { versionKey } from "../ring/range-edits.js";

export interface Marking extends RangeName {
  readonly mark: number;
}

export function mayPurge(record: RecordBytes, { time, expiredBy }: PurgeLevel): boolean {
  return isDeadBy(record, expiredBy) && highestTimeOf(record) <= time;
}

/** A purge converges only the replicas. A newcomer or a former replica could later revive what a tombstone deleted. */
export function isAtRest(range: Range): boolean {
  return !range.next && range.former.length === 0;
}

/** The first epoch. Once every member has stored it, no new write at or below the marks can enter the ranges. */
export function raiseMarks(map: ClusterMap, markings: readonly Marking[]): ClusterMap | undefined {
  const marks = new Map(markings.map((marking) => [versionKey(marking), marking.mark]));
  const edit = (range: Range): Range => {
    const mark = marks.get(versionKey(range)) ?? 0;
    return mark > range.mark && isAtRest(range) ? { ...range, mark, generation: map.epoch + 1 } : range;
  };
  return withTables(map, editRanges(map.tables, edit));
}

/**
 * The last epoch. Its new generation refuses whatever was read before the evidence and is still on its way.
 * `expiredBy` may be lower than last time: clocks that were all fast, and have been corrected, must stop counting.
 */
export function recordPurge(
  map: ClusterMap,
  proven: readonly RangeName[],
  expiredBy: number,
  purgeEpoch = map.purgeEpoch,
): ClusterMap | undefined {
  const keys = new Set(proven.map(versionKey));
  const edit = (range: Range): Range =>
    keys.has(versionKey(range))
      ? { ...range, generation: map.epoch + 1, purged: { time: range.mark, expiredBy } }
      : range;
  const next = withTables(map, editRanges(map.tables, edit));
  return next && purgeEpoch ? { ...next, purgeEpoch: Math.max(purgeEpoch, map.purgeEpoch ?? 0) } : next;
}
