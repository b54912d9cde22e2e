import type { Parts } from "../forwarding/parts.js";
import { type ClusterMap, votersOf } from "../ring/cluster-map.js";
import { type Span, tableSpan } from "../ring/position.js";
import { majority } from "../ring/quorum.js";

/**
 * Why a load balancer should send its requests elsewhere, from what this peer already knows. A range that has lost its
 * quorum does not count while a majority is up: no peer could serve it, and taking them all out would fail every key.
 */
export function whyNotReady({ self, maps, membership, reach, store }: Parts): string | undefined {
  if (maps.latest.removed.includes(self)) return "This peer is no longer a member of the cluster";
  if (store.failure !== undefined || maps.failure) return "This peer cannot write to its disk";
  if (store.damage.stateLoss !== undefined) return "This peer's data is damaged or out of date, so it casts no vote";
  if (hasLostAll(store.damage.lost, maps.current)) return "This peer has lost all its items to damage";
  const voters = votersOf(maps.current);
  const reached = voters.filter((peer) => membership.liveness(peer) === "alive" && reach.has(peer));
  if (reached.length < majority(voters.length)) return "This peer cannot reach a majority of the cluster";
  return reach.doubt?.message;
}

/** With less than this lost, the peer still serves the rest, and it may be the only one that can. */
function hasLostAll(lost: readonly Span[], { tables }: ClusterMap): boolean {
  const isLost = ({ start, end }: Span): boolean => lost.some((loss) => loss.start <= start && end <= loss.end);
  return lost.length > 0 && tables.every(({ id }) => isLost(tableSpan(id)));
}
