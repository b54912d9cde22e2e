import { sleep } from "../base/clock.js";
import { messageOf, RingletError } from "../base/errors.js";
import { REBALANCE_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { type ClusterView, clusterViewCall } from "../protocol/moves.js";
import type { PeerId } from "../ring/cluster-map.js";
import { livingOf } from "./survey.js";

/**
 * The latest map that any survivor has. A member is lost only if none of them can see it, so one that has only just
 * died is waited for until all of them know.
 */
export async function pollSurvivors(parts: Parts): Promise<ClusterView> {
  const { clock } = parts;
  for (const deadline = clock.elapsed() + REBALANCE_MS.verdictWait; ; await sleep(clock, REBALANCE_MS.verdictPoll)) {
    try {
      return await askAll(parts);
    } catch (error) {
      if (clock.elapsed() >= deadline) throw error;
    }
  }
}

export function ownView(parts: Parts): ClusterView {
  return { map: parts.maps.current, living: livingOf(parts) };
}

async function askAll(parts: Parts): Promise<ClusterView> {
  const { self, maps, links, membership } = parts;
  const heard = new Map([[self, ownView(parts)]]);
  for (const { map, living } of heard.values()) {
    await maps.adopt(map);
    const ask = async (id: PeerId): Promise<void> => {
      try {
        heard.set(id, await links.ask(id, clusterViewCall, undefined));
      } catch (error) {
        const who = `${membership.address(id) ?? id} is not known to be dead, and did not answer`;
        throw new RingletError("unavailable", `${who}: try again in a few seconds. ${messageOf(error)}`);
      }
    };
    await Promise.all(living.filter((id) => !heard.has(id) && !maps.current.removed.includes(id)).map(ask));
  }
  return { map: maps.current, living: [...heard.keys()] };
}
