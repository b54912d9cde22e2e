// Which files to merge next, and how urgently. Pure.
import { sum } from "../base/sum.js";
import type { StoreLimits } from "./store-limits.js";

/** What the choice depends on, for one partition. */
export interface PartitionSize {
  /** The bytes of each file, newest first. */
  readonly files: readonly number[];
  /** What its items alone would take. */
  readonly live: number;
  readonly hasMarkers: boolean;
  readonly isFlawed: boolean;
}

/** Either a run of one partition's files that stops short of the oldest, or all the files of some partitions. */
export type Plan =
  | { readonly kind: "tier"; readonly partition: number; readonly first: number; readonly end: number }
  | { readonly kind: "whole"; readonly partition: number; readonly count: number; readonly fileBytes: number };

/** Files of about one size merge once there are this many. More means less writing, and more files for a read to ask. */
export const TIER_FILES = 4;
/**
 * The disk that a partition may take for each byte of its items. The lower the figure, the more live bytes are written
 * again for each that is freed: four at 1.25. Users who have removed items expect the space, so that is worth ten.
 */
const SPACE = { busy: 1.8, resting: 1.25, restingAfterRemovals: 1.1 };

export interface Circumstances {
  readonly limits: Pick<StoreLimits, "partitionBytes" | "flushBytes">;
  /** Whether writes have fallen quiet. */
  readonly isResting: boolean;
  /** The most that a compaction may write. */
  readonly roomBytes: number;
}

export interface Backlog {
  readonly partitions: readonly { readonly files: readonly { readonly isFlawed: boolean }[] }[];
  /** The flushes since compaction last had nothing to do. */
  readonly flushes: number;
  readonly isFlushing: boolean;
  /** How full the memtable is, from 0 to 1. */
  readonly fill: number;
}

/** The part of its rests that a compaction gives up. The work that one flush brings should be done by the next. */
export function urgencyOf({ partitions, flushes, isFlushing, fill }: Backlog): number {
  const isBehind = partitions.some(({ files }) => files.length > 2 * TIER_FILES || files.some((file) => file.isFlawed));
  return isBehind || flushes > 1 || isFlushing ? 1 : fill;
}

export function planCompaction(partitions: readonly PartitionSize[], now: Circumstances): Plan | undefined {
  const { partitionBytes } = now.limits;
  const urgency = ({ isFlawed, files }: PartitionSize): number => (isFlawed ? 1000 : files.length);
  const byUrgency = [...partitions.entries()].sort(([, a], [, b]) => urgency(b) - urgency(a));
  for (const [partition, size] of byUrgency) {
    const { files, isFlawed } = size;
    const live = Math.min(size.live, sum(files));
    const tier = tierIn(files);
    const isOversize = live > partitionBytes && files.length > 1;
    const isWhole = isFlawed || isOversize || tier?.end === files.length;
    if ((isWhole || (canShrink(size) && isWasteful(size, partitions.length, now))) && live <= now.roomBytes) {
      return { kind: "whole", partition, count: 1, fileBytes: pieceBytes(live, partitionBytes) };
    }
    if (tier && tier.end < files.length && sum(files.slice(tier.first, tier.end)) <= now.roomBytes) {
      return { kind: "tier", partition, ...tier };
    }
  }
  const partition = partitions.findIndex((size, at) => {
    const next = partitions[at + 1];
    return next && sum(size.files) + sum(next.files) <= Math.min(partitionBytes / 4, now.roomBytes);
  });
  return partition < 0 ? undefined : { kind: "whole", partition, count: 2, fileBytes: Infinity };
}

/** Whether so much of it is overwritten or dropped that the space is worth a compaction. */
export function isWasteful(
  { files, live, hasMarkers }: PartitionSize,
  partitions: number,
  now: Circumstances,
): boolean {
  const slack = now.limits.flushBytes / partitions / (now.isResting ? 64 : 1);
  const atRest = hasMarkers ? SPACE.restingAfterRemovals : SPACE.resting;
  return sum(files) > live * (now.isResting ? atRest : SPACE.busy) + slack;
}

/** If not, whatever it wastes is hidden by a memtable, and only a flush can help. */
export function canShrink({ files, hasMarkers }: PartitionSize): boolean {
  return files.length > 1 || hasMarkers;
}

/** A partition that is too large splits into even pieces, each at most about half the limit. */
function pieceBytes(live: number, partitionBytes: number): number {
  if (live <= partitionBytes) return Infinity;
  // A little over an even share, so that no sliver is left for a last piece.
  return (1.05 * live) / Math.ceil(live / (partitionBytes / 2));
}

/** The newest run of `TIER_FILES` or more in which no file is over twice the largest before it. */
function tierIn(files: readonly number[]): { first: number; end: number } | undefined {
  for (let first = 0; first + TIER_FILES <= files.length; first++) {
    let end = first + 1;
    while (end < files.length && (files[end] as number) <= 2 * Math.max(...files.slice(first, end))) end++;
    if (end - first >= TIER_FILES) return { first, end };
  }
  // Files whose sizes keep more than doubling are in no tier, and enough of them would stop flushes.
  return files.length >= 3 * TIER_FILES ? { first: 0, end: TIER_FILES } : undefined;
}
