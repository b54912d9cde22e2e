import { toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { Subscriber } from "../client/session/subscriber.js";
import type { Subscription } from "../client/session/subscription.js";
import { resumeAfter } from "../forwarding/fetching.js";
import { whyUnfit } from "../forwarding/forward.js";
import { STALE_MAP } from "../forwarding/generation.js";
import type { Addressed, GetReply } from "../protocol/items.js";
import { AGREES, type ReplicaRead, type ReplicaRecord } from "../protocol/replicas.js";
import { type Numbered, replicaSubscribeCall, subscribeCall } from "../protocol/subscriptions.js";
import type { ReplicationParts } from "../replication/parts.js";
import { readAgainst } from "../replication/quorum/replica.js";
import { holdersOf, type Range, rangeAt, type Table, tableAt } from "../ring/cluster-map.js";
import { type Position, spanAt } from "../ring/position.js";
import type { Call, Waiter } from "../transport/call.js";
import { ForwardSubscription, QuorumSubscribeRound, StrongSubscribeRound } from "./subscribe-rounds.js";
import { endingOnFailure, Subscribers } from "./subscribers.js";
import { WatchedItems } from "./watched-items.js";

interface Routing<Request> {
  readonly request: Request;
  readonly subscription: Subscription;
  readonly table: Table;
  readonly range: Range;
}

/** A peer's part in subscriptions: as the coordinator of a client's, and as a replica for a coordinator's. */
export class Watches {
  readonly subscribers: Subscribers;
  private readonly subscriber: Subscriber;
  private readonly items: WatchedItems;

  constructor(private readonly parts: ReplicationParts) {
    this.subscribers = new Subscribers(parts.clock, parts.handlers);
    this.subscriber = new Subscriber(parts.clock, parts.links, parts.handlers);
    this.items = new WatchedItems(parts);
    this.on(subscribeCall, (routing, caller) => this.coordinate(routing, caller));
    this.on(replicaSubscribeCall, (routing, caller) => this.answerAsReplica(routing, caller));
  }

  private coordinate(routing: Routing<Addressed>, caller: Waiter<GetReply | undefined, void>): void {
    const { parts, subscriber } = this;
    const { request, subscription, table, range } = routing;
    const subscribing = { parts, subscriber, ...routing };
    const isHolder = holdersOf(range).includes(parts.self);
    const unfit = isHolder ? (parts.reach.doubt ?? whyUnfit(parts.store, spanAt(request.position))) : undefined;
    if (unfit && request.hops > 0) throw unfit;
    if (!isHolder || unfit) {
      new ForwardSubscription(subscribing, caller, () => unfit ?? parts.reach.noQuorum(range, undefined, [])).start();
      return;
    }
    this.subscribeHere(routing);
    if (table.options.strong) new StrongSubscribeRound(subscribing, caller).start();
    else {
      const reply = (read: GetReply): void => {
        this.items.notifyAtExpiry(subscription, read.record, read.now);
        caller.reply(read);
      };
      new QuorumSubscribeRound(subscribing, table, { ...caller, reply }).start();
    }
  }

  private answerAsReplica(routing: Routing<ReplicaRead>, caller: Waiter<ReplicaRecord, void>): void {
    const { request, table, range } = routing;
    if (range.generation !== request.generation || !holdersOf(range).includes(this.parts.self)) throw STALE_MAP;
    this.subscribeHere(routing);
    caller.reply(table.options.strong ? AGREES : readAgainst(this.parts, request.position, request.digest));
  }

  private subscribeHere({ request: { position }, subscription, table, range }: Routing<{ position: Position }>): void {
    this.items.add({ position, generation: range.generation }, subscription);
    // A strong read commits an expiry as a delete, so an expiry that is still in the record is still to be shown.
    if (table.options.strong) this.items.notifyAtExpiry(subscription, this.parts.store.peek(position), 0);
  }

  /** Waits for the sender's map and for the disk. `serve` then routes, subscribes and reads in one turn. */
  private on<Request extends { readonly position: Position }, Reply>(
    call: Call<Numbered<Request>, Reply>,
    serve: (routing: Routing<Request>, caller: Waiter<Reply, void>) => void,
  ): void {
    const { handlers, maps, store } = this.parts;
    handlers.on(call, ({ id, request }, asker, link) => {
      const subscription = this.subscribers.add(link, id);
      const caller = endingOnFailure(subscription, asker);
      const route = (_: Request, __: unknown, isFetched: boolean): void => {
        const table = tableAt(maps.current, request.position);
        if (!table) throw STALE_MAP;
        const { copiedBytes } = store;
        const fetching = isFetched ? undefined : store.fetch(request.position);
        if (fetching) resumeAfter(fetching, route, request, caller);
        else serve({ request, subscription, table, range: rangeAt(table, request.position) }, caller);
        caller.holds?.(store.copiedBytes - copiedBytes);
      };
      try {
        if (link.remoteEpoch <= maps.current.epoch) route(request, caller, false);
        else resumeAfter(maps.reach(link.remoteEpoch, TIMEOUT_MS.mapWait), route, request, caller, false);
      } catch (error) {
        caller.fail(toRingletError(error));
      }
    });
  }
}
