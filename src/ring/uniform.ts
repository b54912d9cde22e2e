import { memoized } from "../base/memo.js";
import { type Range, rangeAt, samePeers, type Table } from "./cluster-map.js";
import type { Position } from "./position.js";

/** Whether all its ranges are at rest on the same peers, as when a cluster has just one peer for each copy. */
const isUniform = memoized(({ ring }: Table): boolean =>
  ring.every(({ replicas, next }) => !next && samePeers(replicas, (ring[0] as Range).replicas)),
);

/** A range with the same holders as the position's own, though perhaps in another order. It may spare the search. */
export function rangeLike(table: Table, position: Position): Range {
  return isUniform(table) ? (table.ring[0] as Range) : rangeAt(table, position);
}
