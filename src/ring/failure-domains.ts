// Which peers may fail together, and how many copies of a range each such group may hold.
import { hostOf, isLoopback } from "../base/address.js";
import { sum } from "../base/sum.js";
import type { Member } from "./cluster-map.js";

/** Peers with the same number share that zone or host. A host lies within one zone. */
export interface Domains {
  readonly zone: number;
  readonly host: number;
}

/** The most copies of a range in one zone, and on one host. */
export type CopyLimits = Readonly<Record<keyof Domains, number>>;

/** The host of an advertised address, by its spelling. All of loopback is one machine. */
export function hostAt(address: string): string {
  const host = hostOf(address);
  return isLoopback(host) ? "localhost" : host;
}

/**
 * Hosts count only when the map has every member's: see `rebalance/hosts.ts`. If there is just one, it fails as a whole
 * whatever the placement, so its peers count as separate.
 */
export function domainsOf(members: readonly Member[]): Domains[] {
  const hosts = new Set(members.map(({ host }) => host));
  const hostsCount = hosts.size > 1 && !hosts.has(undefined);
  const placed = members.map((member) => {
    const neighbours = hostsCount ? members.filter(({ host }) => host === member.host) : [member];
    // With no zone given, a peer is in its host's. A host with none is a zone of its own.
    const zone = member.zone || neighbours.find((neighbour) => neighbour.zone)?.zone;
    return { zone, host: neighbours[0] };
  });
  return placed.map(({ zone, host }) => {
    const first = placed.findIndex((other) => other.host === host && other.zone === zone);
    return { zone: zone ? placed.findIndex((other) => other.zone === zone) : first, host: first };
  });
}

/** The lowest limits under which a list of this length exists. Zones come first, and hosts take what that leaves. */
export function copyLimits(peers: readonly Domains[], length: number): CopyLimits {
  const zones = groupedBy("zone", peers).map((zone) => groupedBy("host", zone));
  const room = (perZone: number, perHost: number): number =>
    sum(zones.map((hosts) => Math.min(perZone, sum(hosts.map((host) => Math.min(perHost, host.length))))));
  let [zone, host] = [1, 1];
  while (room(zone, zone) < length) zone++;
  while (room(zone, host) < length) host++;
  return { zone, host };
}

export function groupedBy<T extends Domains>(domain: keyof Domains, peers: readonly T[]): T[][] {
  const groups = new Map<number, T[]>();
  for (const peer of peers) groups.set(peer[domain], [...(groups.get(peer[domain]) ?? []), peer]);
  return [...groups.values()];
}
