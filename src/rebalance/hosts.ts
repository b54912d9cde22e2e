import type { Agreement } from "../agreement/agreement.js";
import { changeIfDue } from "../agreement/change-if-due.js";
import { BackgroundTask } from "../base/background-task.js";
import type { Parts } from "../forwarding/parts.js";
import { hostCall } from "../protocol/moves.js";
import type { ClusterMap, Member, PeerId } from "../ring/cluster-map.js";
import { hostAt } from "../ring/failure-domains.js";
import { nextMap } from "../ring/next-map.js";
import { addressOf } from "./admission.js";
import { driversOf } from "./driver.js";

/**
 * Keeps each member's host in the map, where the planner reads it. A peer of release 0.1.0 plans without hosts, and
 * would undo the moves of one that plans with them. It also leaves them out of every map that it proposes, and does not
 * answer this call. So hosts are recorded only when every member has told its own, and until then all plan alike.
 */
export function keepHostsRecorded(parts: Parts, agreement: Agreement): void {
  const { self, maps, membership, handlers, links } = parts;
  const present = (): Member[] => maps.current.members.filter(({ state }) => state !== "removed");
  const own = (): string => hostAt(membership.address(self) ?? "");
  const task = new BackgroundTask(parts, "record the members' hosts", async () => {
    const members = present();
    if (members.every((member) => member.host === hostAt(addressOf(parts, member)))) return;
    if (!driversOf(parts).includes(self)) return;
    // One that is down keeps the host on record. Without one, its release is unknown, and its return is waited for.
    const asked = members.filter(({ id }) => membership.liveness(id) !== "dead");
    if (members.some((member) => member.host === undefined && !asked.includes(member))) return;
    const ask = async ({ id }: Member): Promise<[PeerId, string]> => [
      id,
      id === self ? own() : await links.ask(id, hostCall, undefined),
    ];
    const hosts = new Map(await Promise.all(asked.map(ask)));
    await changeIfDue(parts, agreement, (map) => withHosts(map, hosts));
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
