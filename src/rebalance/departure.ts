import { BackgroundTask } from "../base/background-task.js";
import { RingletError } from "../base/errors.js";
import { REBALANCE_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { offerMapCall } from "../protocol/gossip.js";
import { type ClusterMap, holdersOf, memberById, type PeerId, rangesOf, votersOf } from "../ring/cluster-map.js";
import { majority } from "../ring/quorum.js";

/**
 * Resolves once a majority of the other voters store a map without this peer. Until then, they may need its vote to
 * learn what was decided. One that has stored such a map says so by refusing this peer's links.
 */
export function awaitRelease(parts: Pick<Parts, "self" | "clock" | "log" | "maps" | "links">): Promise<void> {
  const { self, maps, links, clock } = parts;
  const knowing = new Set<PeerId>();
  links.onEvent((event) => {
    if (event.type === "refused" && event.error.code === "removed") knowing.add(event.peer);
  });
  const began = clock.elapsed();
  return BackgroundTask.untilDone(parts, "exit", async () => {
    const map = maps.current;
    const rest = votersOf(map).filter((voter) => voter !== self);
    const unsure = rest.filter((voter) => !knowing.has(voter));
    if (rest.length - unsure.length >= majority(rest.length)) return;
    if (unsure.length < rest.length && clock.elapsed() - began > REBALANCE_MS.leaveWait) return;
    for (const voter of unsure) {
      if (!map.removed.includes(self)) links.connect(voter);
      else links.call(voter, offerMapCall, map, { reply: () => knowing.add(voter), fail: () => {} });
    }
    throw new RingletError("unavailable", "too few voters have stored the map without this peer");
  });
}

/**
 * A joiner has nothing to hand over. A leaver that is out while its last map still gives it ranges was removed as dead,
 * and its data was not taken.
 */
export function hasLeftInOrder(last: ClusterMap, id: PeerId, dropping: number): boolean {
  const state = memberById(last, id)?.state;
  if (state === "joining") return true;
  return state === "leaving" && dropping === 0 && !rangesOf(last).some((range) => holdersOf(range).includes(id));
}
