import { offerMapCall } from "../protocol/gossip.js";
import type { Addressed } from "../protocol/items.js";
import { type PeerId, rangeAt, tableAt } from "../ring/cluster-map.js";
import type { Call, Waiter } from "../transport/call.js";
import { Forward, type ForwardParts } from "./forward.js";
import { STALE_MAP } from "./generation.js";
import type { Parts } from "./parts.js";

/** For a peer whose disk would not take the map that a request was routed by: it hands the request to one that has it. */
export async function forwardByLatest<Request extends Addressed, Reply>(
  parts: ForwardParts & Pick<Parts, "maps">,
  call: Call<Request, Reply>,
  request: Request,
  caller: Waiter<Reply, void>,
): Promise<void> {
  const { self, maps, links, reach } = parts;
  const { latest: map, failure = STALE_MAP } = maps;
  const table = tableAt(map, request.position);
  if (!table) throw STALE_MAP;
  const others = reach.reachableHolders(rangeAt(table, request.position)).filter((peer) => peer !== self);
  // This peer's frames carry its stored epoch, so a receiver that lagged too would not wait for the later map, and
  // would apply the table's old options. So only peers that have shown that map's epoch are asked.
  const hasMap = (peer: PeerId): boolean => (links.linkTo(peer)?.remoteEpoch ?? 0) >= map.epoch;
  const offer = (peer: PeerId): Promise<void> => links.ask(peer, offerMapCall, map);
  if (!others.some(hasMap)) await Promise.any(others.map(offer)).catch(() => {});
  new Forward(parts, others.filter(hasMap), call, request, caller, () => failure).start();
}
