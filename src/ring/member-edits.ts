// The ways out of a cluster. Whether a peer is alive is gossip's knowledge, so that check is the caller's.
import { DEFAULT_PORT } from "../base/address.js";
import { invalid, type RingletError } from "../base/errors.js";
import {
  type ClusterMap,
  isStaying,
  type Member,
  type MemberState,
  memberById,
  newcomersOf,
  type PeerId,
  rangesOf,
} from "./cluster-map.js";
import { type Applicant, addMember } from "./map-edits.js";
import { editRanges, nextMap } from "./next-map.js";
import { fewestCopies } from "./quorum.js";
import { cancelled, withMoves } from "./range-edits.js";

/** The member with this id, address or id prefix. `addressOf` lets the caller supply addresses fresher than the map's. */
export function findMember(
  map: ClusterMap,
  name: string,
  addressOf: (member: Member) => string = ({ address }) => address,
): Member {
  const exact = memberById(map, name);
  if (exact) return exact;
  const matches = map.members.filter(
    (member) =>
      name !== "" && ([name, `${name}:${DEFAULT_PORT}`].includes(addressOf(member)) || member.id.startsWith(name)),
  );
  const [match, other] = matches;
  if (!match) throw noSuchMember(name);
  if (!other) return match;
  const ids = matches.map(({ id }) => id).join(", ");
  throw invalid(`${JSON.stringify(name)} could mean any of ${ids}: give the whole id`);
}

/** Starts a live member's departure. It is gone once its ranges have moved and it has dropped them. */
export function leaveMember(map: ClusterMap, id: PeerId): ClusterMap | undefined {
  if (map.removed.includes(id)) return undefined;
  const { state } = memberOf(map, id);
  if (state === "leaving") return undefined;
  // A joiner has no vote, and as a leaver it would gain one. It is no range's replica yet, so it can go at once.
  if (state === "joining") return nextMap(map, without(map, [id]));
  const others = map.members.filter((member) => member.id !== id && isStaying(member));
  if (!others.some((member) => member.state === "active")) {
    throw invalid(
      `Peer ${id} is the last active peer, so its data has nowhere to go: let another finish joining first, or just stop it`,
    );
  }
  const short = map.tables.find(({ options, indexOf }) => options.replicas > others.length && indexOf === undefined);
  if (short) {
    throw invalid(
      `Table "${short.name}" keeps ${short.options.replicas} copies, and only ${others.length} would fit without ${id}: ` +
        `add a peer first, or run "ringlet table alter ${short.name} --replicas ${others.length}"`,
    );
  }
  const tables = editRanges(map.tables, (range) => (newcomersOf(range).includes(id) ? cancelled(map, range) : range));
  return nextMap(map, { members: withState(map, [id], "leaving"), tables });
}

/** Gives up a dead member for good. Its ranges still name it until the planner's moves have replaced it. */
export function removeMember(map: ClusterMap, id: PeerId): ClusterMap | undefined {
  if (map.removed.includes(id)) return undefined;
  checkRemovable(map, id);
  return nextMap(map, without(map, [id]));
}

/** Removes a dead member and begins to move exactly its ranges to a new one, unless moves wait for the operator. */
export function replaceMember(map: ClusterMap, deadId: PeerId, applicant: Applicant): ClusterMap | undefined {
  const joined = addMember(map, applicant);
  if (!joined) {
    if (map.removed.includes(deadId)) return undefined;
    throw invalid(
      `Peer ${applicant.id} is already a member: replace with a peer whose directory is empty, or use "ringlet remove"`,
    );
  }
  checkRemovable(map, deadId);
  const draft = without({ ...joined, epoch: map.epoch }, [deadId]);
  if (map.rebalance.mode === "manual" || map.rebalance.paused) return nextMap(map, draft);
  const moves = rangesOf(draft)
    .filter(({ replicas }) => replicas.includes(deadId))
    .map(({ start, end, replicas }) => {
      const swapped = replicas.map((peer) => (peer === deadId ? applicant.id : peer));
      // A peer that was removed earlier would count against the new list's quorum for ever.
      return { start, end, from: replicas, to: swapped.filter((peer) => !draft.removed.includes(peer)) };
    });
  return nextMap(map, { ...draft, tables: withMoves(draft, draft.tables, moves) });
}

/**
 * Refuses if an acknowledged write may be on removed peers alone. With `w` at 1 that holds of every peer, and none
 * could ever be removed, so writes are taken to have reached a majority.
 */
function checkRemovable(map: ClusterMap, id: PeerId): void {
  memberOf(map, id);
  for (const { name, ring } of map.tables) {
    for (const range of ring.filter(({ replicas }) => replicas.includes(id))) {
      const { replicas } = range;
      const gone = replicas.filter((peer) => peer === id || map.removed.includes(peer)).length;
      if (gone < fewestCopies(range, undefined)) continue;
      const what = gone === replicas.length ? "has the only copy of part" : "may alone have acknowledged writes";
      throw invalid(
        `Peer ${id} ${what} of table "${name}": start it again and use "ringlet leave", ` +
          'or give that data up with "ringlet recover"',
      );
    }
  }
}

/** The same epoch's map with these members removed, and every move that counted on them cancelled. */
export function without(map: ClusterMap, ids: readonly PeerId[]): ClusterMap {
  const isGone = (peer: PeerId): boolean => ids.includes(peer);
  const draft = { ...map, members: withState(map, ids, "removed"), removed: [...new Set([...map.removed, ...ids])] };
  const tables = editRanges(map.tables, (range) => {
    if (range.next?.some(isGone)) return cancelled(draft, range);
    return range.former.some(isGone) ? { ...range, former: range.former.filter((peer) => !isGone(peer)) } : range;
  });
  return { ...draft, tables };
}

function withState(map: ClusterMap, ids: readonly PeerId[], state: MemberState): Member[] {
  return map.members.map((member) => (ids.includes(member.id) ? { ...member, state } : member));
}

function memberOf(map: ClusterMap, id: PeerId): Member {
  const member = memberById(map, id);
  if (!member) throw noSuchMember(id);
  return member;
}

function noSuchMember(name: string): RingletError {
  return invalid(`No member has the address or id ${JSON.stringify(name)}: see "ringlet status"`);
}
