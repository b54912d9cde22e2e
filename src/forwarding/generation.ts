import { RingletError, toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Routed } from "../protocol/replicas.js";
import { type Range, rangeAt, tableAt } from "../ring/cluster-map.js";
import type { Call, Waiter } from "../transport/call.js";
import type { Parts } from "./parts.js";

export const STALE_MAP = new RingletError("stale-map", "The key's range changed while the request was under way");

/** The range at this position, if the current map still has it at this generation. */
export function rangeOfGeneration({ maps }: Pick<Parts, "maps">, { position, generation }: Routed): Range | undefined {
  const table = tableAt(maps.current, position);
  const range = table && rangeAt(table, position);
  return range?.generation === generation ? range : undefined;
}

/**
 * Answers a call only under the generation that it names. Refusing older ones is the fence that moves and purges
 * rest on, so `handle` must do its reading and applying before it first waits.
 */
export function onRouted<Request extends Routed, Reply>(
  parts: Pick<Parts, "maps" | "handlers">,
  call: Call<Request, Reply>,
  handle: (request: Request, caller: Waiter<Reply, void>, range: Range) => void,
): void {
  const answer = (request: Request, caller: Waiter<Reply, void>): void => {
    const range = rangeOfGeneration(parts, request);
    if (range) handle(request, caller, range);
    else if (request.generation <= parts.maps.current.epoch) caller.fail(STALE_MAP);
    else {
      parts.maps
        .reach(request.generation, TIMEOUT_MS.mapWait)
        .then(() => answer(request, caller))
        .catch((error: unknown) => caller.fail(toRingletError(error)));
    }
  };
  parts.handlers.on(call, answer);
}
