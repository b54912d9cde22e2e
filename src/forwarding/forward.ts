import { RingletError, toRingletError } from "../base/errors.js";
import { SLOW_MS } from "../base/timings.js";
import type { Addressed } from "../protocol/items.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Span } from "../ring/position.js";
import { lostError } from "../storage/losses.js";
import type { Store } from "../storage/store.js";
import type { Call, Waiter } from "../transport/call.js";
import { readiest } from "../transport/links.js";
import { Failover, relayable } from "./failover.js";
import type { Parts } from "./parts.js";

/** Peers with different maps could otherwise pass a request round for ever. */
export const MAX_HOPS = 3;

export type ForwardParts = Pick<Parts, "self" | "links" | "reach">;

/** Why this peer had better leave a request for this span to another replica. */
export function whyUnfit({ failure, damage }: Store, span: Span): RingletError | undefined {
  if (failure !== undefined) return new RingletError("unavailable", `This peer's disk is failing: ${failure}`);
  const [loss] = damage.within(span);
  return loss && lostError(loss.cause);
}

/** Hands a request to the readiest of its holders, and to the next whenever one fails or lags. The first answer wins. */
export class Forward<Request extends Addressed, Reply> extends Failover<Reply, Reply> {
  private readonly call: Call<Request, Reply>;

  constructor(
    protected readonly parts: ForwardParts,
    private readonly holders: readonly PeerId[],
    call: Call<Request, Reply>,
    protected readonly request: Request,
    private readonly caller: Waiter<Reply, void>,
    /** The error for when there is nobody to try. */
    protected readonly whyNot: () => RingletError,
    // The origin may have no other peer to turn to, so this peer hedges before the origin would.
    slowMs = SLOW_MS.item / 2,
  ) {
    super();
    this.call = { ...call, slowMs };
    this.tried = [parts.self];
  }

  /** Any request counts as a write here. The origin knows which are reads, and drops the doubt about those. */
  get writes(): boolean {
    return true;
  }

  start(): void {
    this.attempt();
  }

  protected choose(): PeerId | undefined {
    return this.request.hops < MAX_HOPS ? readiest(this.holders, this.tried, this.parts.reach) : undefined;
  }

  protected send(peer: PeerId): void {
    this.parts.links.call(peer, this.call, { ...this.request, hops: this.request.hops + 1 }, this);
  }

  protected handle(reply: Reply): void {
    this.finish(relayable(this.call, reply, this.mayHaveHappened));
  }

  protected exhausted(cause: RingletError | undefined): void {
    if (this.inFlight === 0) this.abandon(cause ?? this.whyNot());
    else if (!cause) this.caller.slow?.();
  }

  protected resolve(reply: Reply): void {
    this.caller.reply(reply);
  }

  protected reject(error: unknown): void {
    this.caller.fail(toRingletError(error));
  }
}
