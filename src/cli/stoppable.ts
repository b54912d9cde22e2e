// Whether a peer, or every peer of a host, may be stopped now.
import { invalid } from "../base/errors.js";
import { describeHosts, hostsOf } from "../peer/host-status.js";
import { type Status, whyNotHealthy } from "../protocol/status.js";
import { type Availability, availabilityOf } from "../ring/availability.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import { hostAt } from "../ring/failure-domains.js";
import { findMember } from "../ring/member-edits.js";

/** One of the two: a member's address or id, or the host in its address. */
export interface ToStop {
  readonly member?: string;
  readonly host?: string;
}

export interface Obstacle {
  readonly reason: string;
  /** Waiting cannot remove it. */
  readonly isLasting: boolean;
}

interface Verdict {
  readonly stoppable?: boolean | undefined;
  readonly neededFor?: string | undefined;
}

/** Why it may not be stopped now, or `undefined` if it may. */
export function obstacleToStop({ member = "", host }: ToStop, status: Status, map: ClusterMap): Obstacle | undefined {
  const { stoppable, neededFor } = host === undefined ? onMember(member, status, map) : onHost(host, status, map);
  if (stoppable) return undefined;
  const name = host ?? member;
  const needed = neededFor ? `${name} is needed for ${neededFor}` : `${name} may be needed`;
  if (!status.healthy || !neededFor) return { reason: [needed, ...whyNotHealthy(status)].join(". "), isLasting: false };
  const remedy = remedyFor(host, status);
  return { reason: `${needed}, so it may not be stopped. ${remedy}, or accept failed requests`, isLasting: true };
}

function remedyFor(host: string | undefined, { members }: Status): string {
  if (members.length < 3) return "It takes three peers to stop one without an outage: add peers";
  if (host === undefined || hostsOf(members).get(spelling(host))?.length === 1) {
    return "Give that table more replicas than its r and w need";
  }
  return "Stop its peers one at a time, asking about each with --member";
}

function onMember(name: string, status: Status, map: ClusterMap): Verdict {
  const addressOf = (id: string): string | undefined => status.members.find((member) => member.id === id)?.address;
  const { id } = findMember(map, name, (member) => addressOf(member.id) ?? member.address);
  const member = status.members.find((other) => other.id === id);
  if (!member || member.stoppable !== undefined) return member ?? {};
  const neededFor = judgedByMap(status, map)?.neededFor;
  return neededFor ? { stoppable: !neededFor.has(id), neededFor: neededFor.get(id) } : {};
}

function onHost(name: string, status: Status, map: ClusterMap): Verdict {
  const hosts = hostsOf(status.members);
  const host = spelling(name);
  if (!hosts.has(host)) {
    throw invalid(`No member has the host ${JSON.stringify(name)}: the hosts are ${[...hosts.keys()].join(", ")}`);
  }
  const byMap = status.hosts ? undefined : judgedByMap(status, map);
  return (byMap ? describeHosts(hosts, byMap) : status.hosts)?.find((other) => other.host === host) ?? {};
}

/** An IPv6 address may come without its brackets. */
function spelling(host: string): string {
  return hostAt(host) || hostAt(`[${host}]`);
}

/** The upgrade from release 0.1.0 asks peers that do not say. While they are healthy, the map alone can tell. */
function judgedByMap(status: Status, map: ClusterMap): Availability | undefined {
  if (!status.healthy || status.epoch !== map.epoch) return undefined;
  return availabilityOf(map, new Map(map.members.map(({ id }) => [id, []])), undefined, hostsOf(status.members));
}
