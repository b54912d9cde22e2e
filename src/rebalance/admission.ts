import { RingletError } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import type { Candidate } from "../protocol/joining.js";
import { type ClusterMap, type Member, memberById, presentMembers } from "../ring/cluster-map.js";
import { addMember } from "../ring/map-edits.js";
import { findMember, replaceMember } from "../ring/member-edits.js";

type Gossip = Pick<Parts, "membership">;

/** Adds a peer that asks to join, in place of the dead member that it names, if any. */
export function admitCandidate(parts: Gossip, map: ClusterMap, candidate: Candidate): ClusterMap | undefined {
  const { id, address, replace } = candidate;
  // A request that is repeated after a lost reply finds the dead member gone already.
  if (replace === undefined || memberById(map, id)) return addMember(map, candidate);
  const isVacant = presentMembers(map).every((member) => addressOf(parts, member) !== address);
  if (replace === "auto" && isVacant) return addMember(map, candidate);
  const name = replace === "auto" ? address : replace;
  const dead = findMember(map, name, (member) => (member.state === "removed" ? "" : addressOf(parts, member)));
  // The candidate answers at that address, so the member cannot: the join is retried until gossip agrees.
  if (addressOf(parts, dead) === address && parts.membership.liveness(dead.id) !== "dead") {
    throw new RingletError("unavailable", `The member that was at ${address} is not yet known to be dead`);
  }
  checkDead(parts, dead);
  return replaceMember(map, dead.id, candidate);
}

export function checkDead(parts: Gossip, member: Member): void {
  const liveness = parts.membership.liveness(member.id);
  if (liveness === "dead") return;
  const address = addressOf(parts, member);
  throw new RingletError(
    liveness === "alive" ? "invalid" : "unavailable",
    `${address} is ${liveness}, and only a dead peer can be removed or replaced: ` +
      `"ringlet leave ${address}" lets it hand its data over first`,
  );
}

export function addressOf({ membership }: Gossip, member: Member): string {
  return membership.address(member.id) ?? member.address;
}
