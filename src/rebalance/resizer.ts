import type { Parts } from "../forwarding/parts.js";
import type { Agreement } from "../gossip/agreement.js";
import { type ClusterMap, type Range, rangesOf } from "../ring/cluster-map.js";
import { planResizing, type RangeSize, resize } from "../ring/resizing.js";
import { Chore, changeIfDue } from "./chore.js";

export const RESIZE_EVERY_MS = 10_000;

/** Splits ranges that have grown and merges those that have shrunk. It measures its own copies, so it sends nothing. */
export function keepResizing(parts: Parts, agreement: Agreement): void {
  const chore = new Chore(parts, "split or merge ranges", async () => {
    await changeIfDue(parts, agreement, (map) => resized(parts, map));
    chore.wake(RESIZE_EVERY_MS);
  });
  chore.wake(RESIZE_EVERY_MS);
}

function resized({ self, store, membership }: Parts, map: ClusterMap): ClusterMap | undefined {
  // The moves under way may have more to follow, for which the planner has cut ranges that a merge would join again.
  if (map.rebalance.paused || rangesOf(map).some(({ next }) => next)) return undefined;
  const sizeOf = (range: Range): RangeSize | undefined => {
    // By id and not by place in the list, so that neighbours with the same peers have the same judge.
    const judge = range.replicas.toSorted().find((peer) => membership.liveness(peer) === "alive");
    return judge === self ? { bytes: store.totals(range).bytes, middle: store.divide(range, 2)[0] } : undefined;
  };
  return resize(map, planResizing(map, sizeOf));
}
