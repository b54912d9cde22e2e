import { defined, RingletError, toRingletError } from "../base/errors.js";
import { LINK_MS, SLOW_MS } from "../base/timings.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Call, Waiter } from "./call.js";
import { dialLink } from "./handshake.js";
import type { Endpoint, Link } from "./link.js";
import type { Channel, Network } from "./network.js";

/** `closed`: the last link to the peer ended. `refused`: a dial failed. */
export type LinkEvent =
  | { readonly type: "opened"; readonly peer: PeerId }
  | { readonly type: "closed"; readonly peer: PeerId }
  | { readonly type: "refused"; readonly peer: PeerId; readonly error: RingletError };

/** Best first. A message costs far more than one more call inside it, so a link with an open batch comes top. */
export type Readiness = number;
const BATCHING: Readiness = 0;
export const IDLE: Readiness = 1;
export const DIALLING: Readiness = 2;
export const STALLED: Readiness = 3;
export const UNREACHABLE: Readiness = 4;

/** The readiest of the peers that is not in `skip` and not unreachable. The earlier one wins a tie. */
export function readiest(
  peers: readonly PeerId[],
  skip: readonly PeerId[] | undefined,
  judge: { readiness(peer: PeerId): Readiness },
): PeerId | undefined {
  let best: PeerId | undefined;
  let bestReadiness = UNREACHABLE;
  for (const peer of peers) {
    if (skip?.includes(peer)) continue;
    const readiness = judge.readiness(peer);
    if (readiness === BATCHING) return peer;
    if (readiness < bestReadiness) {
      best = peer;
      bestReadiness = readiness;
    }
  }
  return best;
}

interface Queued {
  readonly send: (link: Link) => void;
  readonly waiter: Waiter<never> | undefined;
}

class Route {
  /** Open links, the one in use first. */
  links: Link[] = [];
  /** Present while a dial is under way. */
  queue: Queued[] | undefined = undefined;
  /** Of the large requests in the queue. */
  queuedBytes = 0;
  /** Why the latest dial failed, until a link opens. */
  failure: RingletError | undefined = undefined;
  dialled: string | undefined = undefined;
  backoffMs = LINK_MS.firstBackoff;
  redialAt = 0;
  /** When a link that has gone silent may next be put to the test of a new one. */
  retestAt = 0;
}

/** Past either of these, a call to a peer that is being dialled fails as `overloaded`. */
const MAX_QUEUED_CALLS = 32_768;
const MAX_QUEUED_BYTES = 64 * 1024 * 1024;
/** TCP, TLS, the WebSocket upgrade and the handshake. */
const DIAL_TRIPS = 4;
const DEAD = "it went silent, though another connection works";

/** One channel's links to every peer: dialled on demand, with backoff, and used whichever side dialled. */
export class Links {
  /** Whether weighing a peer dials it, so that it is ready for later calls. */
  dialsAhead = true;
  private readonly routes = new Map<PeerId, Route>();
  private readonly slowDials = new Set<PeerId>();
  private readonly listeners: ((event: LinkEvent) => void)[] = [];
  private closed = false;

  constructor(
    private readonly local: Endpoint,
    private readonly network: Network,
    private readonly channel: Channel,
    private readonly addressOf: (peer: PeerId) => string | undefined,
  ) {}

  /** A peer whose latest dial failed is not waited for: the call fails at once, and redials when the backoff allows. */
  call<Request, Reply>(peer: PeerId, call: Call<Request, Reply>, request: Request, waiter: Waiter<Reply>): void {
    const link = this.linkTo(peer);
    if (link) link.call(call, request, waiter);
    else this.enqueue(peer, { send: (opened) => opened.call(call, request, waiter), waiter }, call.bytesOf?.(request));
  }

  ask<Request, Reply>(peer: PeerId, call: Call<Request, Reply>, request: Request): Promise<Reply> {
    return new Promise((reply, fail) => this.call(peer, call, request, { reply, fail }));
  }

  tell<Request>(peer: PeerId, call: Call<Request, void>, request: Request): void {
    const link = this.linkTo(peer);
    if (link) link.tell(call, request);
    else this.enqueue(peer, { send: (opened) => opened.tell(call, request), waiter: undefined });
  }

  linkTo(peer: PeerId): Link | undefined {
    return this.routes.get(peer)?.links[0];
  }

  /** The longest round trip of any link, which stands in for those that this side cannot measure. 0 on a LAN. */
  farthestMs(): number {
    let ms = 0;
    for (const { links } of this.routes.values()) ms = Math.max(ms, links[0]?.calling.roundTrip.ms ?? 0);
    return ms;
  }

  /** Why the peer cannot be dialled, if that is so. */
  failureOf(peer: PeerId): RingletError | undefined {
    return this.routes.get(peer)?.failure;
  }

  /** Whether the peer has left a call or a dial waiting, and not been heard from since. */
  isStalled(peer: PeerId): boolean {
    return this.linkTo(peer)?.stalled ?? this.slowDials.has(peer);
  }

  /** How good a choice the peer is for a call that others could answer too. See `dialsAhead`. */
  readiness(peer: PeerId): Readiness {
    const link = this.linkTo(peer);
    if (link?.stalled) return STALLED;
    if (link) {
      const { roundTrip, tickedAt } = link.calling;
      const isFar =
        roundTrip.ms >= LINK_MS.distanceStep && this.local.clock.elapsed() - tickedAt < LINK_MS.keepDistance;
      // A call is allowed its round trip, so no hedge gets round a far peer. It ranks below near ones instead.
      if (isFar) return DIALLING - 1 / (1 + Math.floor(roundTrip.ms / LINK_MS.distanceStep));
      return link.isGathering ? BATCHING : IDLE;
    }
    if (this.dialsAhead || this.failureOf(peer)) this.connect(peer);
    return this.failureOf(peer) ? UNREACHABLE : this.slowDials.has(peer) ? STALLED : DIALLING;
  }

  /** Starts a dial, unless there is a link, a dial or a backoff. A new address ends the backoff. */
  connect(peer: PeerId): void {
    const route = this.routeTo(peer);
    if (this.closed || route.links.length > 0 || route.queue) return;
    const address = this.addressOf(peer);
    if (address === undefined) return;
    if (address === route.dialled && this.local.clock.elapsed() < route.redialAt) return;
    route.dialled = address;
    route.queue = [];
    route.queuedBytes = 0;
    void this.dial(peer, route, address);
  }

  /** Takes in a link that the other side dialled, which is the only way to reach a peer that accepts none. */
  adopt(link: Link, dialler: PeerId = link.peer): void {
    if (this.closed) link.close("shutting down");
    if (!link.open) return;
    const { peer } = link;
    const route = this.routeTo(peer);
    // Links to an earlier run of the peer are dead, though no FIN may ever say so.
    const outdated = route.links.filter(({ remote }) => remote.boot !== link.remote.boot);
    // When both sides dial at once, both prefer the lower id's link, so calls and replies share frames.
    if (dialler <= peer && dialler <= (this.local.identity().id ?? dialler)) route.links.unshift(link);
    else route.links.push(link);
    route.failure = undefined;
    route.backoffMs = LINK_MS.firstBackoff;
    route.redialAt = 0;
    link.calling.onSilence = this.watchOver(link, route);
    link.calling.onwardMs = () => this.farthestMs();
    link.onClose(() => {
      route.links = route.links.filter((other) => other !== link);
      if (route.links.length === 0) this.emit({ type: "closed", peer });
    });
    for (const old of outdated) old.close("the peer restarted");
    for (const { send } of route.queue?.splice(0) ?? []) send(link);
    this.emit({ type: "opened", peer });
  }

  /** Closes the links to one peer. The next call dials afresh. */
  drop(peer: PeerId, reason: string): void {
    for (const link of this.routes.get(peer)?.links ?? []) link.close(reason);
  }

  onEvent(listener: (event: LinkEvent) => void): void {
    this.listeners.push(listener);
  }

  close(): void {
    this.closed = true;
    for (const [peer, route] of this.routes) {
      this.drop(peer, "shutting down");
      for (const { waiter } of route.queue?.splice(0) ?? []) waiter?.fail(this.whyNot(peer, route), peer);
    }
  }

  private enqueue(peer: PeerId, queued: Queued, bytes = 0): void {
    this.connect(peer);
    const route = this.routeTo(peer);
    // A message with no waiter delays nobody, so it may wait for a redial that will probably fail.
    const worthWaiting = !this.closed && (!route.failure || !queued.waiter);
    if (route.queue && worthWaiting && route.queue.length < MAX_QUEUED_CALLS && route.queuedBytes < MAX_QUEUED_BYTES) {
      route.queuedBytes += bytes;
      route.queue.push(queued);
      if (this.slowDials.has(peer)) queued.waiter?.slow?.(peer);
    } else queued.waiter?.fail(this.whyNot(peer, route), peer);
  }

  private whyNot(peer: PeerId, route: Route): RingletError {
    if (this.closed) return new RingletError("unavailable", "The connection was closed by this side");
    if (route.failure) return route.failure;
    return route.queue
      ? new RingletError("overloaded", `Too many requests wait for a connection to ${route.dialled}`)
      : new RingletError("unavailable", `No address is known for peer ${peer}`);
  }

  private async dial(peer: PeerId, route: Route, address: string): Promise<void> {
    const { clock } = this.local;
    const slow = clock.after(SLOW_MS.dial + DIAL_TRIPS * this.farthestMs(), () => {
      this.slowDials.add(peer);
      for (const { waiter } of [...(route.queue ?? [])]) waiter?.slow?.(peer);
    });
    const outcome = await this.dialAt(peer, address).catch(toRingletError);
    slow.cancel();
    this.slowDials.delete(peer);
    if (!(outcome instanceof RingletError)) this.adopt(outcome, this.local.identity().id);
    const stranded = defined(route.queue, "one dial at a time to a peer");
    route.queue = undefined;
    if (route.links.length > 0) return;
    const error = outcome instanceof RingletError ? outcome : new RingletError("unavailable", `${address} hung up`);
    // Whatever one peer holds against this side, a request can still succeed at another.
    route.failure = new RingletError("unavailable", error.message, { cause: error });
    route.redialAt = clock.elapsed() + route.backoffMs;
    route.backoffMs = Math.min(route.backoffMs * 2, LINK_MS.maxBackoff);
    for (const { waiter } of stranded) waiter?.fail(route.failure, peer);
    this.emit({ type: "refused", peer, error });
  }

  /**
   * A silent link may lead to a frozen peer, or be dead while its peer is well. It is dead if the peer answers on
   * another connection first. Closing it then fails its calls, which are sent again on the other.
   */
  private watchOver(link: Link, route: Route): () => void {
    let silence: { readonly beats: number; readonly others: Map<Link, number> } | undefined;
    return () => {
      const { beats } = link.heartbeat;
      if (silence?.beats !== beats) silence = { beats, others: new Map() };
      for (const other of route.links.filter((each) => each !== link)) {
        // A peer that accepts no connections can still be heard on one that it has made.
        const before = silence.others.get(other);
        if (before !== undefined && other.heartbeat.beats > before) return link.close(DEAD);
        if (before === undefined) silence.others.set(other, other.heartbeat.beats);
        other.heartbeat.probe();
      }
      if (this.local.clock.elapsed() >= route.retestAt) void this.replace(link.peer, route);
    };
  }

  /** Dials anew, and closes the links that have still not been heard from once that has worked. */
  private async replace(peer: PeerId, route: Route): Promise<void> {
    const address = this.addressOf(peer);
    if (address === undefined) return;
    const before = route.links.map((link) => ({ link, beats: link.heartbeat.beats }));
    route.retestAt = Number.POSITIVE_INFINITY;
    // If the dial fails, the peer is out of reach, and the calls on its links time out as usual.
    const fresh = await this.dialAt(peer, address).catch(() => undefined);
    route.retestAt = fresh ? 0 : this.local.clock.elapsed() + LINK_MS.retest;
    const dead = before.filter(({ link, beats }) => link.heartbeat.beats === beats).map(({ link }) => link);
    if (!fresh) return;
    if (dead.length === 0) return fresh.close("the link in use still works");
    this.adopt(fresh, this.local.identity().id);
    // A call that fails on one must not be sent again on the next.
    route.links = route.links.filter((link) => !dead.includes(link));
    for (const link of dead) link.close(DEAD);
  }

  private dialAt(id: PeerId, address: string): Promise<Link> {
    return dialLink(this.local, this.network, { address, channel: this.channel, id });
  }

  private routeTo(peer: PeerId): Route {
    if (!this.routes.has(peer)) this.routes.set(peer, new Route());
    return this.routes.get(peer) as Route;
  }

  private emit(event: LinkEvent): void {
    if (!this.closed) for (const listener of this.listeners) listener(event);
  }
}
