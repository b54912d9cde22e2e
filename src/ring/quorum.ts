import { memoized } from "../base/memo.js";
import { type ClusterMap, isPooling, newcomersOf, type PeerId, type Range, rangesOf } from "./cluster-map.js";

export function majority(count: number): number {
  return (count >>> 1) + 1;
}

/** How many of a list must answer. It follows the list's real length, which is short in a small cluster. */
export function quorumSize(list: readonly PeerId[], asked: number | undefined): number {
  return asked === undefined ? majority(list.length) : Math.min(asked, list.length);
}

/** The fewest of the range's replicas that are sure to hold an acknowledged write. */
export function fewestCopies(range: Range, w: number | undefined): number {
  return isPooling(range) ? 1 : quorumSize(range.replicas, w);
}

const idsIn: (map: ClusterMap) => readonly PeerId[] = memoized(({ members }) => members.map(({ id }) => id));
const newcomersIn: (map: ClusterMap) => readonly PeerId[] = memoized((map) => [
  ...new Set(rangesOf(map).flatMap(newcomersOf)),
]);

/** Whether every peer holds the range. All such ranges have one write order, and so share frames and syncs. */
export function isEverywhere({ members }: ClusterMap, { replicas, next }: Range): boolean {
  return !next && members.length === replicas.length;
}

/**
 * The replicas that a write may wait for, in the order in which they are asked. Of a moving range, those are the ones
 * that stay, since each counts towards the quorums of both lists. A peer that is still copying ranges comes last.
 */
export function writeOrder(map: ClusterMap, range: Range): readonly PeerId[] {
  if (isEverywhere(map, range)) return idsIn(map);
  const { replicas, next } = range;
  const staying = next ? replicas.filter((peer) => next.includes(peer)) : replicas;
  const copying = newcomersIn(map);
  if (!copying.some((peer) => staying.includes(peer))) return staying;
  return [...staying.filter((peer) => !copying.includes(peer)), ...staying.filter((peer) => copying.includes(peer))];
}

/** How many peers of the write order make a quorum. It may have fewer. */
export function stayingQuorumSize(range: Range, asked: number | undefined): number {
  const { replicas, next } = range;
  if (!next) return quorumSize(replicas, asked);
  return isPooling(range) ? next.length : Math.max(quorumSize(replicas, asked), quorumSize(next, asked));
}

/** Whether these peers make a quorum of the range: of both its lists, while it moves. */
export function isQuorum(range: Range, asked: number | undefined, peers: readonly PeerId[]): boolean {
  return shortList(range, asked, peers) === undefined;
}

/** A list of the range in which these peers fall short of a quorum, if there is one. */
export function shortList(
  range: Range,
  asked: number | undefined,
  peers: readonly PeerId[],
): readonly PeerId[] | undefined {
  if (!coversList(range.replicas, asked, peers)) return range.replicas;
  if (!range.next) return undefined;
  return coversList(range.next, isPooling(range) ? range.next.length : asked, peers) ? undefined : range.next;
}

function coversList(list: readonly PeerId[], asked: number | undefined, peers: readonly PeerId[]): boolean {
  let found = 0;
  for (const replica of list) if (peers.includes(replica)) found++;
  return found >= quorumSize(list, asked);
}
