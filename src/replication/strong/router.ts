import { type RingletError, toRingletError } from "../../base/errors.js";
import { SLOW_MS } from "../../base/timings.js";
import { Forward, type ForwardParts, MAX_HOPS, whyUnfit } from "../../forwarding/forward.js";
import { STALE_MAP } from "../../forwarding/generation.js";
import { onItem, type Serve } from "../../forwarding/on-item.js";
import { PROMISE_PREFIX } from "../../model/key-space.js";
import type { Addressed } from "../../protocol/items.js";
import { strongPageCall } from "../../protocol/listings.js";
import { changeItemCall, commandCall, strongGetCall } from "../../protocol/strong-items.js";
import { holdersOf, type PeerId, type Range, rangeAt, type Table, tableAt } from "../../ring/cluster-map.js";
import { COMMANDS, checkFeature } from "../../ring/features.js";
import { type Position, spanAt } from "../../ring/position.js";
import { isLost } from "../../storage/losses.js";
import type { Call, Waiter } from "../../transport/call.js";
import { answerWith } from "../../transport/handlers.js";
import { listStrongPage } from "../listing/strong-page.js";
import type { ReplicationParts } from "../parts.js";
import { validateExpiry, validateWrite } from "../validation.js";
import { RangeAcceptor } from "./acceptor.js";
import { Owner } from "./owner.js";
import { ReceiptSweep } from "./receipt-sweep.js";
import type { Task } from "./tasks.js";

/** Makes a call of this peer's own, once, to the owner of its position. */
export type Send<C> = C extends Call<infer Request, infer Reply> ? (request: Request) => Promise<Reply> : never;

/** Brings each request to the first reachable replica of its range, which owns it. Safety does not depend on this. */
export class StrongRouter {
  readonly owner: Owner;
  readonly acceptor: RangeAcceptor;
  /** Peers that stayed silent for the whole of `SLOW_MS.takeover`. */
  readonly silent = new Set<PeerId>();

  constructor(private readonly parts: ReplicationParts) {
    this.acceptor = new RangeAcceptor(parts);
    this.owner = new Owner(parts, this.acceptor);
  }

  serve(): void {
    const { owner } = this;
    this.acceptor.serve();
    this.on(strongGetCall, ({ position }, caller) => owner.submit(position, { change: undefined, caller }));
    for (const call of [changeItemCall, commandCall]) {
      this.on(call, (request, caller, table) => {
        const { maps, clock } = this.parts;
        const { change } = request.command;
        // A replica of release 0.1.0 could not read the receipts that such a command leaves.
        if (call === commandCall) checkFeature(maps.current, COMMANDS, []);
        validateWrite(maps.current, table, request, clock.now());
        if (change.kind === "put") validateExpiry(change.content);
        owner.submit(request.position, { change: request, caller });
      });
    }
    new ReceiptSweep(this.parts, owner).start();
    this.on(strongPageCall, (request, caller, _table, range) =>
      answerWith(listStrongPage(this.parts, owner, range, request), caller),
    );
  }

  /** Has the owner answer a call. Gives the way for this peer to make that call itself. */
  on<Request extends Addressed, Reply>(
    call: Call<Request, Reply>,
    own: (request: Request, caller: Waiter<Reply, void>, table: Table, range: Range) => void,
  ): (request: Request) => Promise<Reply> {
    const { parts } = this;
    const route: Serve<Request, Reply> = (table, range, request, caller) => {
      const serveHere = (waiter: Waiter<Reply, void>): void => {
        try {
          own(request, parts.meter.watch(request.position, waiter), table, range);
        } catch (error) {
          waiter.fail(toRingletError(error));
        }
      };
      if (this.choose(range, request.hops, undefined) === parts.self) serveHere(caller);
      else new ForwardToOwner(parts, this, range, call, request, caller, serveHere).start();
    };
    onItem(parts, call, "strong", route);
    return (request) =>
      new Promise((reply, fail) => {
        const table = tableAt(parts.maps.current, request.position);
        if (!table?.options.strong) throw STALE_MAP;
        route(table, rangeAt(table, request.position), request, { reply, fail });
      });
  }

  /** For a task that has waited outside its key's queue. Claiming for it could fight a rightful new owner. */
  resubmit(position: Position, task: Task): void {
    const table = tableAt(this.parts.maps.current, position);
    const range = table && rangeAt(table, position);
    const isOwner = range && (this.owner.holdsBallot(range) || this.choose(range, 1, undefined) === this.parts.self);
    if (isOwner) this.owner.submit(position, task);
    else task.caller.fail(STALE_MAP);
  }

  /** The first usable holder, which may be this peer. */
  choose(range: Range, hops: number, tried: readonly PeerId[] | undefined): PeerId | undefined {
    const { self, store, reach, membership } = this.parts;
    const holders = holdersOf(range);
    // It leaves the whole range to another, since owners of different keys would duel over the one ballot.
    const isDamaged = holders.length > 1 && this.isDamaged(range);
    const mayOwn = store.failure === undefined && !reach.doubt;
    const isUsable = (peer: PeerId): boolean =>
      peer === self
        ? mayOwn && !isDamaged
        : hops < MAX_HOPS && !tried?.includes(peer) && reach.has(peer) && !this.isSilent(peer);
    const first = holders.find(isUsable);
    // If every replica has lost some part, one must serve the rest. A later hop may have passed a sound replica by.
    if (!first && isDamaged && hops <= 1 && holders.includes(self) && mayOwn) return self;
    if (first !== self || holders[0] === self || hops > 0 || this.owner.holdsBallot(range)) return first;
    // If gossip says that an earlier holder is alive, perhaps only this peer cannot dial it. Taking over would make two
    // proposers duel, so the request goes through a third replica.
    const earlier = holders.slice(0, holders.indexOf(self));
    const isCutOff = earlier.some((peer) => membership.liveness(peer) === "alive" && !reach.has(peer));
    return (isCutOff && holders.find((peer) => peer !== self && isUsable(peer))) || self;
  }

  private isDamaged(range: Range): boolean {
    const { damage } = this.parts.store;
    return damage.lost.length > 0 && (damage.touches(range) || damage.touches(spanAt(PROMISE_PREFIX + range.start)));
  }

  private isSilent(peer: PeerId): boolean {
    if (!this.silent.has(peer)) return false;
    if (!this.parts.links.isStalled(peer)) this.silent.delete(peer);
    return this.silent.has(peer);
  }

  whyNot(range: Range): RingletError {
    const { store, reach, self } = this.parts;
    const unfit = holdersOf(range).includes(self) ? (whyUnfit(store, range) ?? reach.doubt) : undefined;
    return unfit ?? reach.noQuorum(range, undefined, []);
  }
}

/** Two owners would duel, so this awaits one holder at a time, and moves on only if it cannot serve or stays silent. */
class ForwardToOwner<Request extends Addressed, Reply> extends Forward<Request, Reply> {
  /** Attempts at any other peer go unheard. They stay in flight, and so leave the request in doubt. */
  private awaited: PeerId | undefined = undefined;

  constructor(
    parts: ForwardParts,
    private readonly router: StrongRouter,
    private readonly range: Range,
    call: Call<Request, Reply>,
    request: Request,
    caller: Waiter<Reply, void>,
    private readonly serveHere: (waiter: Waiter<Reply, void>) => void,
  ) {
    super(parts, holdersOf(range), call, request, caller, () => router.whyNot(range), SLOW_MS.takeover);
  }

  override reply(reply: Reply, from: PeerId): void {
    if (from === this.awaited) super.reply(reply);
  }

  override fail(error: RingletError, from: PeerId): void {
    if (from === this.awaited) super.fail(error, from);
  }

  protected override choose(): PeerId | undefined {
    return this.router.choose(this.range, this.request.hops, this.tried);
  }

  protected override send(peer: PeerId): void {
    this.awaited = peer;
    if (peer !== this.parts.self) super.send(peer);
    else this.serveHere({ reply: (reply) => this.reply(reply, peer), fail: (error) => this.fail(error, peer) });
  }

  protected override retry(error: RingletError, from: PeerId): void {
    if (error.code === "unavailable" && from !== this.parts.self) this.attempt(error);
    else this.abandon(error);
  }

  protected override hedge(slowPeer: PeerId): void {
    if (slowPeer !== this.awaited || !this.parts.links.isStalled(slowPeer)) return;
    this.router.silent.add(slowPeer);
    this.attempt();
  }

  protected override exhausted(cause: RingletError | undefined): void {
    this.abandon(isLost(cause) ? cause : this.whyNot());
  }
}
