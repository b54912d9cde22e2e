// The operator's orders as edits of the map, with the refusals that need to know who is alive.
import { invalid, RingletError } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import { type ClusterMap, memberById, type PeerId, type Range, rangesOf, votersOf } from "../ring/cluster-map.js";
import { findMember, leaveMember, removeMember } from "../ring/member-edits.js";
import { activated, nextMap } from "../ring/next-map.js";
import { fewestCopies, majority } from "../ring/quorum.js";
import { cancelMoves } from "../ring/range-edits.js";
import { keepersOf } from "../ring/recovery-edits.js";
import { addressOf, checkDead } from "./admission.js";

type Gossip = Pick<Parts, "membership">;

export function orderLeave(parts: Gossip, map: ClusterMap, id: PeerId): ClusterMap | undefined {
  if (map.removed.includes(id)) return undefined;
  const isDead = (peer: PeerId): boolean => parts.membership.liveness(peer) === "dead";
  const address = addressOf(parts, findMember(map, id));
  if (isDead(id)) {
    throw invalid(
      `${address} is dead, so it cannot hand its data over: start it, or give it up with "ringlet remove ${address}"`,
    );
  }
  // A joiner leaves without handing anything over, which is safe only while the replicas have all that it has.
  const needsIt = (range: Range): boolean =>
    keepersOf(range).includes(id) && range.replicas.filter(isDead).length >= fewestCopies(range, undefined);
  if (memberById(map, id)?.state === "joining" && rangesOf(map).some(needsIt)) {
    throw invalid(
      `${address} may have the last copy of writes whose replicas are dead: start them, or run "ringlet recover" first`,
    );
  }
  const next = leaveMember(map, id);
  if (!next) return undefined;
  const staying = next.members.filter(({ state }) => state === "active");
  const dead = staying.filter((member) => isDead(member.id));
  if (votersOf(map).includes(id) && staying.length - dead.length < majority(staying.length)) {
    throw invalid(
      `Without ${address}, no majority of the peers would be alive: first start or remove ` +
        dead.map((member) => addressOf(parts, member)).join(", "),
    );
  }
  return next;
}

export function orderRemoval(parts: Gossip, map: ClusterMap, id: PeerId): ClusterMap | undefined {
  if (map.removed.includes(id)) return undefined;
  checkDead(parts, findMember(map, id));
  return removeMember(map, id);
}

/** Calls off every move and every leave. In `auto` mode it also pauses, or the same moves would begin again at once. */
export function orderCancel(map: ClusterMap): ClusterMap | undefined {
  const isLeaving = map.members.some(({ state }) => state === "leaving");
  const members = map.members.map((member) => (member.state === "leaving" ? activated(member) : member));
  const cancelled = cancelMoves({ ...map, members });
  if (!cancelled) return isLeaving ? nextMap(map, { members }) : undefined;
  const paused = map.rebalance.paused || map.rebalance.mode === "auto";
  return { ...cancelled, rebalance: { ...map.rebalance, paused } };
}

/** Whoever removes a peer when most are dead needs to hear of `recover`, and not just that the vote failed. */
export function checkMajority({ maps, membership }: Pick<Parts, "maps" | "membership">): void {
  const voters = votersOf(maps.current);
  const up = voters.filter((peer) => membership.liveness(peer) !== "dead").length;
  if (up >= majority(voters.length)) return;
  throw new RingletError(
    "unavailable",
    `Only ${up} of the ${voters.length} voting peers are up, too few to agree on a change: start more of them, ` +
      'or use "ringlet recover" if they are lost for good',
  );
}
