// Fetch, then apply: a request waits for a slow disk first, and is then checked and applied in one turn.
import { toRingletError } from "../base/errors.js";
import { type Range, tableAt } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import type { Waiter } from "../transport/call.js";
import type { Parts } from "./parts.js";

/** What a request must wait for before it reads the store, if anything. It may throw `overloaded`. */
export type Fetch<Request> = (request: Request, range: Range) => Promise<void> | undefined;

/** A write to an indexed table also looks up its entries, whose positions are not known until it is applied. */
export function fetchToWrite(
  { store, maps }: Pick<Parts, "store" | "maps">,
  position: Position,
  bytes = 0,
  readsMore = false,
): Promise<void> | undefined {
  if (!store.isSlow) return undefined;
  return store.fetch(position, bytes, readsMore || Boolean(tableAt(maps.current, position)?.indexes.length));
}

/** A scan reads on the thread, so only a few may run in one turn. */
export function turnToScan({ store }: Pick<Parts, "store">): Promise<void> | undefined {
  return store.isTurnSpent ? store.freshTurn() : undefined;
}

/** A function of its own, so that a request which does not wait allocates no closure. */
export function resumeAfter<Request, Reply>(
  wait: Promise<unknown>,
  resume: (request: Request, caller: Waiter<Reply, void>, isFetched: boolean) => void,
  request: Request,
  caller: Waiter<Reply, void>,
  isFetched = true,
): void {
  wait.then(() => resume(request, caller, isFetched)).catch((error: unknown) => caller.fail(toRingletError(error)));
}
