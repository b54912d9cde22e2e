import { RingletError, toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { offerMapCall } from "../protocol/gossip.js";
import type { Addressed } from "../protocol/items.js";
import { type PeerId, type Range, rangeAt, type Table, tableAt } from "../ring/cluster-map.js";
import type { Call, Waiter } from "../transport/call.js";
import { type Fetch, resumeAfter } from "./fetching.js";
import { Forward, type ForwardParts } from "./forward.js";
import { STALE_MAP } from "./generation.js";
import type { Parts } from "./parts.js";

type ItemParts = ForwardParts & Pick<Parts, "maps" | "handlers" | "store">;

export type Serve<Request, Reply> = (table: Table, range: Range, request: Request, caller: Waiter<Reply, void>) => void;

/** Finds a request's table and range, by a map no older than the sender's. */
export function onItem<Request extends Addressed, Reply>(
  parts: ItemParts,
  call: Call<Request, Reply>,
  kind: "quorum" | "strong",
  serve: Serve<Request, Reply>,
  fetch?: Fetch<Request>,
): void {
  const { maps, handlers, store } = parts;
  const route = (request: Request, caller: Waiter<Reply, void>, isFetched = false): void => {
    const table = tableAt(maps.current, request.position);
    if (!table) throw STALE_MAP;
    if (table.options.strong !== (kind === "strong")) {
      throw new RingletError("invalid", `${call.name} is for ${kind} tables, and ${table.name} is not one`);
    }
    const { copiedBytes } = store;
    const range = rangeAt(table, request.position);
    const fetching = isFetched ? undefined : fetch?.(request, range);
    // The map may change during the fetch, so the request is routed again.
    if (fetching) resumeAfter(fetching, route, request, caller);
    else serve(table, range, request, caller);
    // A request of a few bytes may read a megabyte, and one frame may hold thousands. Admission control must count those
    // bytes, or the replies could exhaust memory.
    caller.holds?.(store.copiedBytes - copiedBytes);
  };
  handlers.on(call, (request, caller, link) => {
    if (link.remoteEpoch <= maps.current.epoch) route(request, caller);
    else {
      maps
        .reach(link.remoteEpoch, TIMEOUT_MS.mapWait)
        .then(
          () => route(request, caller),
          (error: unknown) => {
            // This peer could not store the sender's map. A forwarding peer has other replicas to try, but a client may not.
            if (request.hops > 0 || maps.latest.epoch < link.remoteEpoch) throw error;
            return forwardByLatest(parts, call, request, caller);
          },
        )
        .catch((error: unknown) => caller.fail(toRingletError(error)));
    }
  });
}

/** For a peer whose disk would not take the map that a request was routed by: it hands the request to one that has it. */
async function forwardByLatest<Request extends Addressed, Reply>(
  parts: ItemParts,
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
