// HTTP keeps no state between requests, so the holder renews its lock itself, and names itself each time.
import { invalid, RingletError } from "../base/errors.js";
import { heldByAnother } from "../client/lock/acquire.js";
import { Lease, newHolder } from "../client/lock/lease.js";
import { type Endpoint, type Exchange, json } from "./endpoint.js";

export const takeLock: Endpoint = json(
  async ({ database: { origin }, name, query }) => {
    const lease = new Lease(name, newHolder(origin), query.ttl);
    const fence = await lease.take(origin);
    if (fence === undefined) throw heldByAnother();
    return { holder: lease.holder, fence };
  },
  { query: ["ttl"] },
);

export const renewLock: Endpoint = json(
  async (exchange) => checkHeld(await leaseOf(exchange, exchange.query.ttl).renew(exchange.database.origin)),
  { query: ["holder", "ttl"] },
);

export const releaseLock: Endpoint = json(
  async (exchange) => checkHeld(await leaseOf(exchange).free(exchange.database.origin)),
  { query: ["holder"] },
);

function leaseOf({ name, query: { holder } }: Exchange<"holder">, ttl?: string): Lease {
  if (holder) return new Lease(name, holder, ttl);
  throw invalid("This request needs ?holder=, as the POST that took the lock gave it");
}

function checkHeld(wasHeld: boolean): void {
  if (!wasHeld) throw new RingletError("condition-failed", "This holder no longer has the lock");
}
