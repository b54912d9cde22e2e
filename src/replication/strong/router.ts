import { RingletError, toRingletError } from "../../base/errors.js";
import { afterDoubt } from "../../forwarding/doubt.js";
import { MAX_HOPS } from "../../forwarding/forward.js";
import { onItem } from "../../forwarding/on-item.js";
import type { Addressed } from "../../protocol/items.js";
import { strongPageCall } from "../../protocol/listings.js";
import { changeItemCall, strongGetCall } from "../../protocol/strong-items.js";
import { holdersOf, type PeerId, type Range, type Table } from "../../ring/cluster-map.js";
import type { Call } from "../../transport/call.js";
import { answerWith } from "../../transport/handlers.js";
import type { Waiter } from "../../transport/link.js";
import { listStrongPage } from "../listing/strong-page.js";
import type { RoundParts } from "../parts.js";
import { validateExpiry, validateWrite } from "../validation.js";
import { RangeAcceptor } from "./acceptor.js";
import { Owner } from "./owner.js";

/** How long an owner may be silent before the next replica takes over. Less, and a busy machine causes fights. */
const TAKEOVER_AFTER_MS = 450;

/** Brings each request to the first reachable replica of its range, which owns it. Safety does not depend on this. */
export class StrongRouter {
  readonly owner: Owner;
  private readonly fence: RangeAcceptor;
  /** Peers that stayed silent for the whole of `TAKEOVER_AFTER_MS`. */
  private readonly silent = new Set<PeerId>();

  constructor(private readonly parts: RoundParts) {
    this.fence = new RangeAcceptor(parts);
    this.owner = new Owner(parts, this.fence);
  }

  serve(): void {
    const { owner } = this;
    this.fence.serve();
    this.on(strongGetCall, ({ position }, caller) => owner.submit(position, { change: undefined, caller }));
    this.on(changeItemCall, (change, caller, table) => {
      validateWrite(table, change, this.parts.clock.now());
      if (typeof change.effect !== "number") validateExpiry(change.effect);
      owner.submit(change.position, { change, caller });
    });
    this.on(strongPageCall, (request, caller, _table, range) =>
      answerWith(listStrongPage(this.parts, owner, range, request), caller),
    );
  }

  private on<Request extends Addressed, Reply>(
    call: Call<Request, Reply>,
    own: (request: Request, caller: Waiter<Reply, void>, table: Table, range: Range) => void,
  ): void {
    const { parts } = this;
    const forwarded = { ...call, slowMs: TAKEOVER_AFTER_MS };
    const route = (
      table: Table,
      range: Range,
      request: Request,
      caller: Waiter<Reply, void>,
      tried: readonly PeerId[],
    ): void => {
      const peer = this.choose(range, request.hops, tried);
      if (peer === parts.self) {
        try {
          own(request, parts.meter.watch(request.position, caller), table, range);
        } catch (error) {
          caller.fail(toRingletError(error));
        }
      } else if (peer === undefined) caller.fail(this.whyNot(range));
      else {
        const next = (waiter: Waiter<Reply, void>): void => route(table, range, request, waiter, [...tried, peer]);
        parts.links.call(
          peer,
          forwarded,
          { ...request, hops: request.hops + 1 },
          this.waitOn(peer, call, caller, next),
        );
      }
    };
    onItem(parts, call, "strong", (table, range, request, caller) => route(table, range, request, caller, []));
  }

  private choose(range: Range, hops: number, tried: readonly PeerId[]): PeerId | undefined {
    const { self, store, reach, membership } = this.parts;
    const holders = holdersOf(range);
    const isUsable = (peer: PeerId): boolean =>
      peer === self
        ? store.failure === undefined
        : hops < MAX_HOPS && !tried.includes(peer) && reach.has(peer) && !this.isSilent(peer);
    const first = holders.find(isUsable);
    if (first !== self || holders[0] === self || hops > 0 || this.owner.holdsBallot(range)) return first;
    // An owner that only this peer cannot dial is still reached through a third replica, which spares a duel.
    const earlier = holders.slice(0, holders.indexOf(self));
    const isCutOff = earlier.some((peer) => membership.liveness(peer) === "alive" && !reach.has(peer));
    return (isCutOff && holders.find((peer) => peer !== self && isUsable(peer))) || self;
  }

  /** Turns to the `next` replica if this one cannot serve or stays silent. Any other failure is the origin's to retry. */
  private waitOn<Reply>(
    peer: PeerId,
    call: Pick<Call<unknown, Reply>, "storedNothing">,
    caller: Waiter<Reply, void>,
    next: (caller: Waiter<Reply, void>) => void,
  ): Waiter<Reply> {
    let movedOn = false;
    return {
      reply: (reply) => movedOn || caller.reply(reply),
      fail(error) {
        if (movedOn) return;
        if (error.code === "unavailable") next(caller);
        else caller.fail(error);
      },
      slow: () => {
        if (movedOn || !this.parts.links.isStalled(peer)) return;
        movedOn = true;
        this.silent.add(peer);
        next(afterDoubt(call, caller));
      },
    };
  }

  private isSilent(peer: PeerId): boolean {
    if (!this.silent.has(peer)) return false;
    if (!this.parts.links.isStalled(peer)) this.silent.delete(peer);
    return this.silent.has(peer);
  }

  private whyNot(range: Range): RingletError {
    const { store, reach, self } = this.parts;
    return store.failure !== undefined && holdersOf(range).includes(self)
      ? new RingletError("unavailable", `This peer's disk is failing: ${store.failure}`)
      : reach.noQuorum(range, undefined, []);
  }
}
