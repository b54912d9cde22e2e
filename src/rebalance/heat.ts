// Sampled requests laid over the map: what each range takes, and what each peer carries against its fair part.
import {
  type ClusterMap,
  isStaying,
  type PeerId,
  type Range,
  rangeAt,
  type Table,
  tableAt,
} from "../ring/cluster-map.js";
import { Layout, listOf, type Piece } from "../ring/layout.js";
import { isMeasured } from "../ring/range-weight.js";
import type { Hit } from "./load-sample.js";

/** A peer is overloaded above this many times its fair part. */
const OVERLOAD = 1.15;
/** Below this many requests a second, no peer is in trouble, however uneven the load. */
export const IDLE_RATE = 100;
/** An excess counts only beyond this many standard errors of the sample, so chance alone moves nothing. */
const STANDARD_ERRORS = 4;
/** A span is dense when its part of the table's requests is this many times its part of the data. */
const DENSE = 1.5;
/** A strong table's other replicas only confirm and store what the owner has worked out. */
const FOLLOWER_COST = 0.5;

export interface TableHeat {
  readonly table: Table;
  readonly layout: Layout;
  readonly rate: number;
  /** The ranges that had requests. */
  readonly ranges: readonly RangeHeat[];
}

export interface RangeHeat {
  readonly range: Range;
  readonly piece: Piece;
  readonly hits: readonly Hit[];
  readonly rate: number;
}

export interface PeerHeat {
  /** Requests a second to the ranges that it holds. */
  load: number;
  /** What it would carry if every table's requests were spread like its data should be. */
  fair: number;
  variance: number;
}

export interface Heat {
  readonly tables: readonly TableHeat[];
  readonly peers: ReadonlyMap<PeerId, PeerHeat>;
  readonly rate: number;
}

export function heatOf(map: ClusterMap, hits: readonly Hit[]): Heat {
  const byRange = groupByRange(map, hits);
  const members = map.members.filter(isStaying);
  const peers = new Map(members.map(({ id }) => [id, { load: 0, fair: 0, variance: 0 }]));
  const busy = map.tables.filter(({ ring }) => ring.some((range) => byRange.has(range)));
  const tables = busy.map((table): TableHeat => {
    const layout = new Layout(table, members, new Set());
    const ranges = layout.pieces.flatMap((piece) => {
      const own = byRange.get(piece.range);
      return own ? { range: piece.range, piece, hits: own, rate: rateOf(own) } : [];
    });
    let carried = 0;
    for (const { range, hits: own, rate } of ranges) {
      const variance = own.reduce((sum, hit) => sum + hit.rate ** 2, 0);
      for (const [place, id] of listOf(range).entries()) {
        const peer = peers.get(id);
        if (!peer) continue;
        peer.load += rate * costAt(table, place);
        peer.variance += variance;
        carried += rate * costAt(table, place);
      }
    }
    for (const { id, target } of layout.holders) (peers.get(id) as PeerHeat).fair += (carried * target) / layout.length;
    return { table, layout, ranges, rate: rateOf(ranges) };
  });
  return { tables, peers, rate: rateOf(tables) };
}

/** What one request costs the replica at this place in the list. */
export function costAt({ options }: Table, place: number): number {
  return options.strong && place > 0 ? FOLLOWER_COST : 1;
}

export function isOverloaded({ load, fair, variance }: PeerHeat): boolean {
  return load >= IDLE_RATE && load > fair * OVERLOAD && load - fair > STANDARD_ERRORS * Math.sqrt(variance);
}

export function isDense(table: TableHeat, rate: number, weight: number, density = DENSE): boolean {
  return rate > density * weight * table.rate;
}

/**
 * Whether moving the range shifts more load than data. For any other, the planner would move as much data back, and
 * as much load with it. A small measured table has too few ranges to tell by, and too little data for it to matter.
 */
export function isWorthMoving(heat: TableHeat, { rate, piece }: RangeHeat, density = DENSE): boolean {
  const { table, layout } = heat;
  return (
    isDense(heat, rate, piece.weight, density) || (isMeasured(table) && piece.weight > 1 / (2 * layout.holders.length))
  );
}

export function rateOf(items: readonly { readonly rate: number }[]): number {
  return items.reduce((sum, { rate }) => sum + rate, 0);
}

export function inOrder(hits: readonly Hit[]): Hit[] {
  return hits.toSorted((a, b) => (a.position < b.position ? -1 : Number(a.position > b.position)));
}

export function groupByRange(map: ClusterMap, hits: readonly Hit[]): Map<Range | undefined, Hit[]> {
  return groupBy(hits, ({ position }) => {
    const table = tableAt(map, position);
    return table && rangeAt(table, position);
  });
}

export function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
