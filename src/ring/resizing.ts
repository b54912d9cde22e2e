import { type ClusterMap, isStaying, type Range, type Table } from "./cluster-map.js";
import { editRanges, withTables } from "./next-map.js";
import type { Position } from "./position.js";
import { canMerge, withMerges, withSplits } from "./range-edits.js";
import { anchorsOf, cutAt, grainOf, isMeasured, weigh } from "./range-weight.js";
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
  /** The sizes to record first, by the range's start. Undefined takes a record away. */
  readonly sizes?: ReadonlyMap<Position, number | undefined>;
}

type SizeOf = (range: Range) => RangeSize | undefined;

/** Well below a half, so that the halves of a split must shrink a good deal before they merge again. */
const MERGE_FRACTION = 1 / 4;
/** Past this, ranges grow instead of splitting: the map is sent whole at every epoch. */
export const MAX_SPLIT_RANGES = 8192;
/** A measured table's ranges are dealt whole, so it needs this many a peer to come out even. */
const MEASURED_RANGES_PER_PEER = 8;
/** Recording sizes costs an epoch, so it waits until one is off by this fraction. */
const SIZE_DRIFT = 0.05;

/** The splits and merges that these sizes call for. Neither changes a peer's load, and no plan undoes them. */
export function planResizing(map: ClusterMap, sizeOf: SizeOf): Resizing {
  const peers = map.members.filter(isStaying).length;
  const sizes = new Map(map.tables.flatMap((table) => sizesToRecord(table, sizeOf)));
  const tables = withSizes(map.tables, sizes);
  return {
    sizes,
    splits: tables.flatMap((table) => splitsOf(table, peers, sizeOf)),
    merges: tables.flatMap((table) => mergesOf(table, peers, sizeOf)),
  };
}

export function resize(map: ClusterMap, { splits, merges, sizes = new Map() }: Resizing): ClusterMap | undefined {
  const generation = map.epoch + 1;
  return withTables(map, withSplits(withMerges(withSizes(map.tables, sizes), merges, generation), splits, generation));
}

function withSizes(tables: readonly Table[], sizes: ReadonlyMap<Position, number | undefined>): readonly Table[] {
  if (sizes.size === 0) return tables;
  return editRanges(tables, (range) => {
    if (!sizes.has(range.start)) return range;
    const { bytes: _, ...unmeasured } = range;
    const bytes = sizes.get(range.start);
    return bytes === undefined ? unmeasured : { ...unmeasured, bytes };
  });
}

function sizesToRecord(table: Table, sizeOf: SizeOf): [Position, number | undefined][] {
  const { ring, options, indexOf } = table;
  const { ordered, sort, splitSize } = options;
  const hashesTell = !ordered && !sort && indexOf === undefined;
  if (hashesTell || splitSize === undefined || !ring.every(sizeOf)) return [];
  const bytesOf = (range: Range): number => sizeOf(range)?.bytes ?? 0;
  const total = ring.reduce((sum, range) => sum + bytesOf(range), 0);
  const lump = splitSize * MERGE_FRACTION;
  const measured = isMeasured(table);
  if (measured && !ordered && total < lump / 2) return ring.map(({ start }) => [start, undefined]);
  const isDue = (range: Range): boolean => {
    if (!measured) return bytesOf(range) > lump + 2 * weigh(range) * total;
    const { bytes = 0 } = range;
    return Math.abs(bytesOf(range) - bytes) > Math.max(grainOf(table) / 8, bytes * SIZE_DRIFT);
  };
  return ring.some(isDue) ? ring.map((range) => [range.start, bytesOf(range)]) : [];
}

/** The size above which a range splits. */
function mostBytesIn(table: Table, peers: number): number {
  const { splitSize = Infinity } = table.options;
  if (!isMeasured(table)) return splitSize;
  const total = table.ring.reduce((sum, { bytes = 0 }) => sum + bytes, 0);
  return Math.min(splitSize, Math.max(grainOf(table), total / (peers * MEASURED_RANGES_PER_PEER)));
}

function splitsOf(table: Table, peers: number, sizeOf: SizeOf): Position[] {
  const mostBytes = mostBytesIn(table, peers);
  const measured = isMeasured(table);
  const splits = table.ring.flatMap((range) => {
    const size = sizeOf(range);
    // A new generation would void the evidence that a move has gathered.
    if (range.next || !size || size.bytes <= mostBytes) return [];
    const { middle = measured ? undefined : cutAt(range, weigh(range) / 2) } = size;
    return middle !== undefined && range.start < middle && middle < range.end ? [middle] : [];
  });
  return splits.slice(0, Math.max(0, MAX_SPLIT_RANGES - table.ring.length));
}

function mergesOf(table: Table, peers: number, sizeOf: SizeOf): Position[] {
  const { ring, options } = table;
  if (options.partitioning === "fixed") return [];
  const isDynamic = options.partitioning === "dynamic";
  const byHashes = isDynamic ? heaviestRange(options, peers) : 2 / (options.ranges * peers);
  const heaviest = isMeasured(table) ? Infinity : byHashes;
  const mostBytes = mostBytesIn(table, peers) * MERGE_FRACTION;
  const anchors = anchorsOf(table);
  const merges: Position[] = [];
  let [weight, bytes] = [0, 0];
  for (const [at, range] of ring.entries()) {
    const left = ring[at - 1];
    const own = { weight: weigh(range), bytes: sizeOf(range)?.bytes ?? Infinity };
    const fits = weight + own.weight <= heaviest && bytes + own.bytes <= mostBytes;
    const isKept = anchors.has(range.start) || range.hot || left?.hot;
    if (left && fits && canMerge(left, range) && !isKept) merges.push(range.start);
    else [weight, bytes] = [0, 0];
    weight += own.weight;
    bytes += own.bytes;
  }
  return merges.slice(0, Math.max(0, ring.length - options.ranges * (isDynamic ? 1 : peers)));
}
