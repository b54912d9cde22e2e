import { type ClusterMap, isStaying, type Range, type Table } from "./cluster-map.js";
import { startOfKey } from "./keys.js";
import { withTables } from "./next-map.js";
import type { Position } from "./position.js";
import { canMerge, withMerges, withSplits } from "./range-edits.js";
import { cutAt, weigh } from "./range-weight.js";
import { heaviestRange } from "./strategies.js";

export interface RangeSize {
  readonly bytes: number;
  /** Where its bytes divide. Without it, a range splits in the middle of its hashes. */
  readonly middle?: Position;
}

export interface Resizing {
  readonly splits: readonly Position[];
  /** The boundaries to remove. */
  readonly merges: readonly Position[];
}

/** Well below a half, so that the halves of a split must shrink a good deal before they merge again. */
const MERGE_FRACTION = 1 / 4;
/** Past this, ranges grow instead of splitting: the map is sent whole at every epoch. */
const MAX_RANGES_BY_SIZE = 8192;

/** The splits and merges that these sizes call for. Neither changes a peer's load, and no plan undoes them. */
export function planResizing(map: ClusterMap, sizeOf: (range: Range) => RangeSize | undefined): Resizing {
  const peers = map.members.filter(isStaying).length;
  return {
    splits: map.tables.flatMap((table) => splitsOf(table, sizeOf)),
    merges: map.tables.flatMap((table) => mergesOf(table, peers, sizeOf)),
  };
}

export function resize(map: ClusterMap, { splits, merges }: Resizing): ClusterMap | undefined {
  const generation = map.epoch + 1;
  return withTables(map, withSplits(withMerges(map.tables, merges, generation), splits, generation));
}

function splitsOf({ ring, options }: Table, sizeOf: (range: Range) => RangeSize | undefined): Position[] {
  const splits = ring.flatMap((range) => {
    const size = sizeOf(range);
    // A new generation would void the evidence that a move has gathered.
    if (range.next || !size || size.bytes <= (options.splitSize ?? Infinity)) return [];
    const { middle = cutAt(range, weigh(range) / 2) } = size;
    return middle !== undefined && range.start < middle && middle < range.end ? [middle] : [];
  });
  return splits.slice(0, Math.max(0, MAX_RANGES_BY_SIZE - ring.length));
}

function mergesOf(table: Table, peers: number, sizeOf: (range: Range) => RangeSize | undefined): Position[] {
  const { ring, options } = table;
  if (options.partitioning === "fixed") return [];
  const isDynamic = options.partitioning === "dynamic";
  const heaviest = isDynamic ? heaviestRange(options, peers) : 2 / (options.ranges * peers);
  const mostBytes = (options.splitSize ?? Infinity) * MERGE_FRACTION;
  const kept = new Set(options.splitAt?.map((key) => startOfKey(table, key)));
  const merges: Position[] = [];
  let [weight, bytes] = [0, 0];
  for (const [at, range] of ring.entries()) {
    const left = ring[at - 1];
    const own = { weight: weigh(range), bytes: sizeOf(range)?.bytes ?? Infinity };
    const fits = weight + own.weight <= heaviest && bytes + own.bytes <= mostBytes;
    if (left && fits && canMerge(left, range) && !kept.has(range.start)) merges.push(range.start);
    else [weight, bytes] = [0, 0];
    weight += own.weight;
    bytes += own.bytes;
  }
  return isDynamic ? merges : merges.slice(0, Math.max(0, ring.length - options.ranges * peers));
}
