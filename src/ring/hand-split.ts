import { invalid, RingletError } from "../base/errors.js";
import { type ClusterMap, isStaying, type PeerId, type Range, rangeAt, type Table, tableAt } from "./cluster-map.js";
import { checkFeature, LONG_KEYS } from "./features.js";
import { hasLongKey } from "./keys.js";
import { Layout, lowest, type Piece } from "./layout.js";
import { withTables } from "./next-map.js";
import type { Position } from "./position.js";
import { withHot, withMoves, withSplits } from "./range-edits.js";
import { MAX_SPLIT_RANGES } from "./resizing.js";

/**
 * Makes a range begin at this position, and marks both halves hot so that they do not merge again at once.
 * Given `busyness`, the upper half also begins to move to the idlest peer that may take it.
 */
export function splitByHand(
  map: ClusterMap,
  at: Position,
  busyness: ((peer: PeerId) => number) | undefined,
): ClusterMap | undefined {
  const table = tableAt(map, at);
  if (!table) throw new RingletError("no-such-table", 'The table has been dropped: see "ringlet table list"');
  if (hasLongKey(table, at)) checkFeature(map, LONG_KEYS, []);
  const range = rangeAt(table, at);
  if (range.start === at) return undefined;
  const { name, options, ring } = table;
  if (options.partitioning !== "dynamic") {
    throw invalid(
      `${name} has ${options.partitioning} partitioning, which sets its ranges: only a dynamic table splits by hand`,
    );
  }
  if (ring.length >= MAX_SPLIT_RANGES) {
    throw invalid(`${name} has ${MAX_SPLIT_RANGES} ranges already, which is the limit`);
  }
  const tables = withHot(withSplits(map.tables, [at], map.epoch + 1), [range.start, at], true);
  const moves = busyness
    ? [{ start: at, end: range.end, from: range.replicas, to: apart(map, table, range, busyness) }]
    : [];
  return withTables(map, withMoves(map, tables, moves));
}

/** A list with another first peer: a new one if any may take a copy, or else the second. */
function apart(map: ClusterMap, table: Table, range: Range, busyness: (peer: PeerId) => number): PeerId[] {
  const layout = new Layout(table, map.members.filter(isStaying), new Set());
  const piece = layout.pieces[table.ring.indexOf(range)] as Piece;
  const takers = layout.holders.filter((holder) => layout.accepts(piece, holder, piece.holders[0]));
  const taker = lowest(takers, ({ id }) => (range.former.includes(id) ? Infinity : busyness(id)));
  const rest = range.replicas.slice(1);
  return taker ? [taker.id, ...rest] : [...rest, ...range.replicas.slice(0, 1)];
}
