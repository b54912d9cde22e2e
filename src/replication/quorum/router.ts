import { doubtful, isTransient, RingletError, toRingletError } from "../../base/errors.js";
import { relayable } from "../../forwarding/failover.js";
import { type Fetch, fetchToWrite, turnToScan } from "../../forwarding/fetching.js";
import { Forward, whyUnfit } from "../../forwarding/forward.js";
import { STALE_MAP } from "../../forwarding/generation.js";
import { onItem, type Serve } from "../../forwarding/on-item.js";
import { addConflictsCall, getCall, type ItemRequest, type PutRequest, putCall } from "../../protocol/items.js";
import { pageCall } from "../../protocol/listings.js";
import { holdersOf, tableAt } from "../../ring/cluster-map.js";
import { type Position, type Span, spanAt } from "../../ring/position.js";
import { isLost } from "../../storage/losses.js";
import type { Call, Waiter } from "../../transport/call.js";
import { servePageComparisons } from "../listing/page-round.js";
import type { ReplicationParts } from "../parts.js";
import { isSloppy, QuorumCoordinator } from "./coordinator.js";
import { serveCopies } from "./copies.js";
import { serveDirectPuts } from "./direct-puts.js";
import { serveReplica } from "./replica.js";
import { orElse, ownPlace, serveStandIn } from "./sloppy.js";

/** Makes this peer take any request for any key of a quorum table: it coordinates what it holds and forwards the rest. */
export function serveQuorumTables(parts: ReplicationParts): void {
  const coordinator = new QuorumCoordinator(parts);
  serveReplica(parts);
  serveStandIn(parts);
  parts.clocks.serve();
  servePageComparisons(parts);
  const on = <Request extends ItemRequest, Reply>(
    call: Call<Request, Reply>,
    coordinate: Serve<Request, Reply>,
    fetch: Fetch<Request>,
  ): void =>
    onItem(parts, call, "quorum", hereOrForward(parts, call, coordinate), (request, range) =>
      parts.store.isSlow && holdersOf(range).includes(parts.self) ? fetch(request, range) : undefined,
    );
  const toPut: Fetch<PutRequest> = ({ position, content }) => fetchToWrite(parts, position, content.bytes.length);
  on(pageCall, coordinator.page.bind(coordinator), () => turnToScan(parts));
  on(getCall, coordinator.get.bind(coordinator), ({ position }) => parts.store.fetch(position));
  on(putCall, coordinator.put.bind(coordinator), toPut);
  on(addConflictsCall, coordinator.put.bind(coordinator), toPut);
  serveCopies(parts);
  serveDirectPuts(parts);
}

function hereOrForward<Request extends ItemRequest, Reply>(
  parts: ReplicationParts,
  call: Call<Request, Reply>,
  coordinate: Serve<Request, Reply>,
): Serve<Request, Reply> {
  return (table, range, request, caller) => {
    if (request.quorum !== undefined && request.quorum > table.options.replicas) {
      throw new RingletError("invalid", `r and w cannot exceed the table's ${table.options.replicas} replicas`);
    }
    const holders = holdersOf(range);
    const isHolder = holders.includes(parts.self);
    // A replica whose disk is failing, or that has lost the key, hands a client's request to another if there is one.
    const mayHandOver = isHolder && request.hops === 0 && holders.length > 1;
    const { store } = parts;
    const isTroubled = store.failure !== undefined || store.damage.lost.length > 0;
    let unfit = mayHandOver && isTroubled ? whyUnfit(store, spanOf(request)) : undefined;
    // One that no majority has cleared does the same, as the others may have a quorum without it.
    if (parts.reach.doubt && mayHandOver && request.quorum !== 1 && !isSloppy(table, request)) {
      if (parts.reach.reachableHolders(range).length > 1) unfit ??= parts.reach.doubt;
    }
    if (isHolder && !unfit) {
      try {
        coordinate(table, range, request, parts.meter.watch(request.position, caller));
        return;
      } catch (error) {
        if (!mayHandOver || !isLost(error)) throw error;
        // This request found the damage, before anything was stored or sent.
        unfit = toRingletError(error);
      }
    }
    // If no holder answers a sloppy request, this peer coordinates it. A holder may still have taken it.
    const standIn = (): Promise<Reply> => {
      const { mayHaveHappened } = forward;
      const coordinateHere = async (): Promise<Reply> => {
        const fetching = fetchToWrite(parts, ownPlace(parts.self, range, request.position));
        if (fetching) await fetching;
        if (tableAt(parts.maps.current, request.position) !== table) throw STALE_MAP;
        return new Promise((reply, fail) => coordinate(table, range, request, { reply, fail }));
      };
      return coordinateHere()
        .then((reply) => relayable(call, reply, mayHaveHappened))
        .catch((error: unknown) => Promise.reject(doubtful(toRingletError(error))));
    };
    const waiter = isSloppy(table, request) ? unlessRefused(caller, orElse(parts, caller, standIn)) : caller;
    const forward = new Forward(
      parts,
      holders,
      call,
      request,
      waiter,
      () => unfit ?? parts.reach.noQuorum(range, request.quorum, []),
    );
    forward.start();
  };
}

/** A page has an end, and any other request is for one item. */
function spanOf({ position, end }: ItemRequest & { readonly end?: Position }): Span {
  return end === undefined ? spanAt(position) : { start: position, end };
}

/** A holder may refuse the request itself, say as too large. Standing in would get round that, so it is final. */
function unlessRefused<Reply>(caller: Waiter<Reply, void>, sloppy: Waiter<Reply, void>): Waiter<Reply, void> {
  return { ...sloppy, fail: (error) => (isTransient(error) ? sloppy.fail(error) : caller.fail(error)) };
}
