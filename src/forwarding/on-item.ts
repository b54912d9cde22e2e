import { RingletError, toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Addressed } from "../protocol/items.js";
import { type Range, rangeAt, type Table, tableAt } from "../ring/cluster-map.js";
import type { Call, Waiter } from "../transport/call.js";
import type { ForwardParts } from "./forward.js";
import { STALE_MAP } from "./generation.js";
import type { Parts } from "./parts.js";
import { forwardByLatest } from "./unstored-map.js";

export type ItemParts = ForwardParts & Pick<Parts, "maps" | "handlers" | "store">;

export type Serve<Request, Reply> = (table: Table, range: Range, request: Request, caller: Waiter<Reply, void>) => void;

/** Finds a request's table and range, by a map no older than the sender's. */
export function onItem<Request extends Addressed, Reply>(
  parts: ItemParts,
  call: Call<Request, Reply>,
  kind: "quorum" | "strong",
  serve: Serve<Request, Reply>,
): void {
  const { maps, handlers, store } = parts;
  const route = (request: Request, caller: Waiter<Reply, void>): void => {
    const table = tableAt(maps.current, request.position);
    if (!table) throw STALE_MAP;
    if (table.options.strong !== (kind === "strong")) {
      throw new RingletError("invalid", `${call.name} is for ${kind} tables, and ${table.name} is not one`);
    }
    const { copiedBytes } = store;
    serve(table, rangeAt(table, request.position), request, caller);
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
