import { RingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Routed } from "../protocol/replicas.js";
import { type Range, rangeAt, tableAt } from "../ring/cluster-map.js";
import type { Call, Waiter } from "../transport/call.js";
import { type Fetch, resumeAfter } from "./fetching.js";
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
  fetch: Fetch<Request>,
  handle: (request: Request, caller: Waiter<Reply, void>, range: Range) => void,
): void {
  const answer = (request: Request, caller: Waiter<Reply, void>, isFetched: boolean): void => {
    const range = rangeOfGeneration(parts, request);
    if (range) {
      const fetching = isFetched ? undefined : fetch(request, range);
      // The map may change during the fetch, so the generation is checked again. A write that landed after the fence
      // would be acknowledged, and missed by the copy that the fence began.
      if (fetching) resumeAfter(fetching, answer, request, caller);
      else handle(request, caller, range);
    } else if (request.generation <= parts.maps.current.epoch) caller.fail(STALE_MAP);
    else resumeAfter(parts.maps.reach(request.generation, TIMEOUT_MS.mapWait), answer, request, caller, false);
  };
  parts.handlers.on(call, (request, caller) => answer(request, caller, false));
}
