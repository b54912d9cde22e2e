import { type ClusterMap, isPooling, type PeerId, type Range } from "./cluster-map.js";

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

/** The order in which replicas are asked to write. Where every peer holds the range, all ranges share one, and so share frames. */
export function writeOrder({ members }: ClusterMap, { replicas }: Range): readonly PeerId[] {
  return members.length === replicas.length ? members.map(({ id }) => id) : replicas;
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
