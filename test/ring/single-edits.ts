// The product makes these edits as parts of a plan. Tests make them one at a time.
import type { ClusterMap } from "../../src/ring/cluster-map.js";
import { withTables } from "../../src/ring/next-map.js";
import type { Position } from "../../src/ring/position.js";
import { type Move, withMerges, withMoves, withSplits } from "../../src/ring/range-edits.js";

/** Makes each position the start of a range. A moving range may split: both halves go on moving. */
export function splitRanges(map: ClusterMap, at: readonly Position[]): ClusterMap | undefined {
  return withTables(map, withSplits(map.tables, at, map.epoch + 1));
}

/** Removes each of these boundaries whose two ranges have the same peers and are not moving. */
export function mergeRanges(map: ClusterMap, at: readonly Position[]): ClusterMap | undefined {
  return withTables(map, withMerges(map.tables, at, map.epoch + 1));
}

/** Skips a move whose range is not as the move describes it, or that `canBegin` rules out. */
export function beginMoves(map: ClusterMap, moves: readonly Move[]): ClusterMap | undefined {
  return withTables(map, withMoves(map, map.tables, moves));
}
