import { isTransient, type RingletError } from "../base/errors.js";
import { type Addressed, ITEM_SLOW_MS } from "../protocol/items.js";
import type { RoundParts } from "../replication/parts.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Call } from "../transport/call.js";
import type { Waiter } from "../transport/link.js";
import { readiest } from "../transport/links.js";
import { afterDoubt } from "./doubt.js";

/** Peers with different maps could otherwise pass a request round for ever. */
export const MAX_HOPS = 3;

/** Hands a request to the first live owner, and to the next whenever one fails or lags. The first answer wins. */
export class Forward<Request extends Addressed, Reply> implements Waiter<Reply> {
  private readonly call: Call<Request, Reply>;
  private readonly tried: PeerId[];
  private inFlight = 0;
  private inDoubt = false;
  private finished = false;

  constructor(
    private readonly parts: RoundParts,
    private readonly owners: readonly PeerId[],
    call: Call<Request, Reply>,
    private readonly request: Request,
    private readonly caller: Waiter<Reply, void>,
  ) {
    // Sooner than the origin, which may have no other peer to turn to.
    this.call = { ...call, slowMs: ITEM_SLOW_MS / 2 };
    this.tried = [parts.self];
  }

  /** Fails with `whyNot` if there is nobody to try. */
  start(whyNot: () => RingletError): void {
    if (this.request.hops >= MAX_HOPS || !this.tryNext()) this.caller.fail(whyNot());
  }

  /** `waiter`, made to allow for the attempts that have got no clear answer. */
  mindingDoubt(waiter: Waiter<Reply, void>): Waiter<Reply, void> {
    return this.inDoubt || this.inFlight > 0 ? afterDoubt(this.call, waiter) : waiter;
  }

  reply(reply: Reply): void {
    this.inFlight--;
    if (this.finished) return;
    this.finished = true;
    this.mindingDoubt(this.caller).reply(reply);
  }

  fail(error: RingletError): void {
    this.inFlight--;
    this.inDoubt ||= error.code === "outcome-unknown";
    if (this.finished || (isTransient(error) && (this.tryNext() || this.inFlight > 0))) return;
    this.finished = true;
    this.mindingDoubt(this.caller).fail(error);
  }

  slow(): void {
    if (!this.finished && !this.tryNext()) this.caller.slow?.();
  }

  private tryNext(): boolean {
    const owner = readiest(this.owners, this.tried, this.parts.reach);
    if (owner === undefined) return false;
    this.tried.push(owner);
    this.inFlight++;
    this.parts.links.call(owner, this.call, { ...this.request, hops: this.request.hops + 1 }, this);
    return true;
  }
}
