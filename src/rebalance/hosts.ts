import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import type { Parts } from "../forwarding/parts.js";
import { hostCall } from "../protocol/moves.js";
import type { ClusterMap, Member, PeerId } from "../ring/cluster-map.js";
import { hostAt } from "../ring/failure-domains.js";
import { hasFeature } from "../ring/features.js";
import { nextMap } from "../ring/next-map.js";
import { addressOf } from "./admission.js";
import { driversOf } from "./driver.js";

type Services = Pick<Parts, "self" | "clock" | "log" | "maps" | "membership" | "handlers" | "links">;

/**
 * Keeps each member's host in the map, where the planner reads it. A peer that plans without hosts would undo the moves
 * of one that plans with them, so none is recorded until the feature level allows it.
 */
export function keepHostsRecorded(parts: Services, agreement: Agreement): void {
  const { self, maps, membership, handlers, links } = parts;
  const present = (): Member[] => maps.current.members.filter(({ state }) => state !== "removed");
  const own = (): string => hostAt(membership.address(self) ?? "");
  const task = new BackgroundTask(parts, "record the members' hosts", async () => {
    if (!hasFeature(maps.current, "Placement by host")) return;
    const members = present();
    if (members.every((member) => member.host === hostAt(addressOf(parts, member)))) return;
    if (!driversOf(parts).includes(self)) return;
    // Gossip may lag behind a move, so each member is asked. One that is down keeps the host on record.
    const asked = members.filter(({ id }) => membership.liveness(id) !== "dead");
    const ask = async ({ id }: Member): Promise<[PeerId, string]> => [
      id,
      id === self ? own() : await links.ask(id, hostCall, undefined),
    ];
    const hosts = new Map(await Promise.all(asked.map(ask)));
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
