import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import type { Parts } from "../forwarding/parts.js";
import { hostCall } from "../protocol/moves.js";
import { type ClusterMap, type PeerId, presentMembers } from "../ring/cluster-map.js";
import { hostAt } from "../ring/failure-domains.js";
import { hasFeature } from "../ring/features.js";
import { nextMap } from "../ring/next-map.js";
import { addressOf } from "./admission.js";
import { driversOf } from "./driver.js";

/**
 * Keeps each member's host in the map, where the planner reads it. A peer that plans without hosts would undo the moves
 * of one that plans with them, so none is recorded until the feature level allows it.
 */
export function keepHostsRecorded(parts: Parts, agreement: Agreement): void {
  const { self, maps, membership, handlers, links } = parts;
  const own = (): string => hostAt(membership.address(self) ?? "");
  const task = new BackgroundTask(parts, "record the members' hosts", async () => {
    if (!hasFeature(maps.current, "Placement by host")) return;
    const members = presentMembers(maps.current);
    if (members.every((member) => member.host === hostAt(addressOf(parts, member)))) return;
    if (!driversOf(parts).includes(self)) return;
    // Gossip may lag behind a move, so each member is asked. One that is down keeps the host on record.
    const asked = members.filter(({ id }) => membership.liveness(id) !== "dead");
    const hosts = new Map<PeerId, string>();
    const ask = async (id: PeerId): Promise<string> => (id === self ? own() : links.ask(id, hostCall, undefined));
    await Promise.all(asked.map(async ({ id }) => hosts.set(id, await ask(id))));
    await agreement.changeIfDue((map) => withHosts(map, hosts));
  });
  handlers.serve(hostCall, own);
  maps.onChange(() => task.wake());
  membership.onChange(() => task.wake());
  task.wake();
}

function withHosts(map: ClusterMap, hosts: ReadonlyMap<PeerId, string>): ClusterMap | undefined {
  const members = map.members.map((member) => ({ ...member, host: hosts.get(member.id) ?? member.host }));
  return members.some(({ host }, at) => host !== map.members[at]?.host) ? nextMap(map, { members }) : undefined;
}
