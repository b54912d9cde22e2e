// What a move must know before each of its steps. All of it is about one range at one generation.
import { type ClusterMap, newcomersOf, type PeerId, type Range, rangeAt, tableAt } from "../ring/cluster-map.js";
import { majority } from "../ring/quorum.js";
import type { RangeVersion } from "../ring/range-edits.js";

type IsUp = (peer: PeerId) => boolean;

/** The range, if the map still has it at this generation. */
export function rangeOfVersion(map: ClusterMap, { start, generation }: RangeVersion): Range | undefined {
  const table = tableAt(map, start);
  const range = table && rangeAt(table, start);
  return range?.generation === generation && range.start === start ? range : undefined;
}

export function versionOf({ start, end, generation }: RangeVersion): RangeVersion {
  return { start, end, generation };
}

/**
 * Every newcomer must have caught up, or one could answer "not found" for a key that it has yet to copy. So must a
 * majority of the new list, or a read could reach only replicas that stayed on and had missed a write.
 */
export function mayCutOver(range: Range, caughtUp: readonly PeerId[]): boolean {
  const { next = [] } = range;
  const count = next.filter((peer) => caughtUp.includes(peer)).length;
  return count >= majority(next.length) && newcomersOf(range).every((peer) => caughtUp.includes(peer));
}

/** The peer that gathers a move's evidence. The move cannot end without its first newcomer anyway. */
export function leadOf(range: Range, isUp: IsUp): PeerId | undefined {
  return newcomersOf(range)[0] ?? range.next?.find(isUp);
}

/** Whether needing a quorum of the new list too would stop requests that the old one could serve. */
export function blocksRequests(from: readonly PeerId[], to: readonly PeerId[], isUp: IsUp): boolean {
  const hasMajority = (list: readonly PeerId[]): boolean => list.filter(isUp).length >= majority(list.length);
  return hasMajority(from) && !hasMajority(to);
}
