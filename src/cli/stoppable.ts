import type { MemberStatus, Status } from "../protocol/status.js";
import { availabilityOf } from "../ring/availability.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import { findMember } from "../ring/member-edits.js";

export interface Obstacle {
  readonly reason: string;
  /** Waiting cannot remove it. */
  readonly isLasting: boolean;
}

/** Why the member with this address or id may not be stopped now, or `undefined` if it may. */
export function obstacleToStop(name: string, status: Status, map: ClusterMap): Obstacle | undefined {
  const statusOf = (peer: string): MemberStatus | undefined => status.members.find(({ id }) => id === peer);
  const { id } = findMember(map, name, (member) => statusOf(member.id)?.address ?? member.address);
  const member = statusOf(id);
  if (member?.stoppable) return undefined;
  let neededFor = member?.neededFor;
  // The upgrade from release 0.1.0 asks peers that do not say. While they are healthy, the map alone can tell.
  if (member && member.stoppable === undefined && status.healthy && status.epoch === map.epoch) {
    neededFor = availabilityOf(map, new Map(map.members.map((other) => [other.id, []]))).neededFor.get(id);
    if (neededFor === undefined) return undefined;
  }
  const needed = neededFor ? `${name} is needed for ${neededFor}` : `${name} may be needed`;
  if (!status.healthy || !neededFor) return { reason: [needed, ...status.problems].join(". "), isLasting: false };
  const remedy =
    status.members.length < 3
      ? "It takes three peers to stop one without an outage: add peers"
      : "Give that table more replicas than its r and w need";
  return { reason: `${needed}, so it may not be stopped. ${remedy}, or accept failed requests`, isLasting: true };
}
