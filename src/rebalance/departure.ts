import { sleep } from "../base/clock.js";
import type { Parts } from "../forwarding/parts.js";
import { offerMapCall } from "../gossip/current-map.js";
import { type PeerId, votersOf } from "../ring/cluster-map.js";
import { majority } from "../ring/quorum.js";
import { retryDelay } from "./chore.js";

/**
 * Resolves once a majority of the other voters store a map without this peer. Until then, they may need its vote to
 * learn what was decided. One that has stored such a map says so by refusing this peer's links.
 */
export async function awaitRelease({ self, maps, links, clock }: Parts): Promise<void> {
  const knowing = new Set<PeerId>();
  links.onEvent((event) => {
    if (event.type === "refused" && event.error.code === "removed") knowing.add(event.peer);
  });
  for (let tries = 0; ; tries++) {
    const map = maps.current;
    const rest = votersOf(map).filter((voter) => voter !== self);
    const unsure = rest.filter((voter) => !knowing.has(voter));
    if (rest.length - unsure.length >= majority(rest.length)) return;
    for (const voter of unsure) {
      if (!map.removed.includes(self)) links.connect(voter);
      else links.call(voter, offerMapCall, map, { reply: () => knowing.add(voter), fail: () => {} });
    }
    await sleep(clock, retryDelay(tries));
  }
}
