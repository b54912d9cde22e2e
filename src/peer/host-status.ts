import type { HostStatus } from "../protocol/status.js";
import type { Availability, Groups } from "../ring/availability.js";
import type { PeerId } from "../ring/cluster-map.js";
import { hostAt } from "../ring/failure-domains.js";

/** The members on each host, by the addresses at which they are now. */
export function hostsOf(members: readonly { id: PeerId; address: string; state: string }[]): Groups {
  const hosts = new Map<string, PeerId[]>();
  for (const { id, address, state } of members) {
    if (state !== "removed" && !hosts.get(hostAt(address))?.push(id)) hosts.set(hostAt(address), [id]);
  }
  return hosts;
}

export function describeHosts(hosts: Groups, { groupNeededFor }: Availability): HostStatus[] {
  return [...hosts]
    .map(([host, peers]) => ({
      host,
      members: [...peers],
      stoppable: !groupNeededFor.has(host),
      neededFor: groupNeededFor.get(host),
    }))
    .sort((a, b) => a.host.localeCompare(b.host, "en", { numeric: true }));
}
