import type { RingletError } from "../base/errors.js";
import { SLOW_MS } from "../base/timings.js";
import type { Subscriber } from "../client/session/subscriber.js";
import type { Subscription } from "../client/session/subscription.js";
import { Forward } from "../forwarding/forward.js";
import type { Addressed, GetReply } from "../protocol/items.js";
import type { ReplicaRecord } from "../protocol/replicas.js";
import { addressedCodec, replicaSubscribeCall, subscribeCall } from "../protocol/subscriptions.js";
import { HedgedRound } from "../replication/hedged-round.js";
import type { ReplicationParts } from "../replication/parts.js";
import { ReadRound } from "../replication/quorum/read-round.js";
import { holdersOf, type PeerId, type Range, type Table } from "../ring/cluster-map.js";
import { majority, quorumSize } from "../ring/quorum.js";
import type { Waiter } from "../transport/call.js";

/** A client's subscription, on its way to the replicas. */
export interface Subscribing {
  readonly parts: ReplicationParts;
  readonly subscriber: Subscriber;
  readonly subscription: Subscription;
  readonly request: Addressed;
  readonly range: Range;
}

type Caller = Waiter<GetReply | undefined, void>;

/**
 * Subscribes and reads in one round. A replica that has a write already will give no notice of it, and those that get it
 * later may have no subscription. So a read of other replicas than the subscribed ones could miss that write for good.
 */
export class QuorumSubscribeRound extends ReadRound {
  constructor(
    private readonly subscribing: Subscribing,
    table: Table,
    caller: Waiter<GetReply, void>,
  ) {
    const { parts, range, request } = subscribing;
    // What is shown is first put on a majority, which every later round meets. So no `r` or `w` lets a watcher go back.
    const repairedToMajority = { ...table, options: { ...table.options, w: undefined } };
    super(parts, repairedToMajority, range, replicasNeeded(subscribing, table), request.position, caller);
  }

  protected override ask(peer: PeerId): void {
    const { subscriber, subscription } = this.subscribing;
    subscriber.call(subscription, peer, replicaSubscribeCall, this, this);
  }
}

/** Enough to meet every write quorum, and `undefined` for a majority, which is the least. */
function replicasNeeded({ parts, range }: Subscribing, { options }: Table): number | undefined {
  const { replicas, next = [] } = range;
  const meeting = replicas.length - quorumSize(replicas, options.w) + 1;
  if (meeting <= majority(replicas.length)) return undefined;
  // What only an absent replica has cannot be read anyway, and repair gives notice when it brings it.
  const reachable = Math.min(meeting, replicas.filter((peer) => parts.reach.has(peer)).length);
  return reachable > majority(Math.max(replicas.length, next.length)) ? reachable : undefined;
}

/** Subscribes at a majority, which meets the majority of every commit. The client then makes an ordinary read. */
export class StrongSubscribeRound extends HedgedRound<ReplicaRecord, undefined> {
  constructor(
    private readonly subscribing: Subscribing,
    caller: Caller,
  ) {
    super(subscribing.parts, subscribing.range, undefined, caller);
  }

  protected ask(peer: PeerId): void {
    const { subscriber, subscription, request, range } = this.subscribing;
    const routed = { position: request.position, generation: range.generation, digest: 0 };
    subscriber.call(subscription, peer, replicaSubscribeCall, routed, this);
  }

  protected take(): void {}

  protected onQuorum(): void {
    this.caller.reply(undefined);
  }
}

const FORWARDED = { ...subscribeCall, slowMs: SLOW_MS.item / 2 };
const UNNUMBERED = { ...FORWARDED, request: addressedCodec, bytesOf: undefined };

/** For a peer that cannot coordinate. It subscribes at one that can, and passes that one's notice on. */
export class ForwardSubscription extends Forward<Addressed, GetReply | undefined> {
  constructor(
    private readonly subscribing: Subscribing,
    caller: Caller,
    whyNot: () => RingletError,
  ) {
    const { parts, range, request } = subscribing;
    super(parts, holdersOf(range), UNNUMBERED, request, caller, whyNot);
  }

  override get writes(): boolean {
    return false;
  }

  protected override send(peer: PeerId): void {
    const { subscriber, subscription, request } = this.subscribing;
    subscriber.call(subscription, peer, FORWARDED, { position: request.position, hops: request.hops + 1 }, this);
  }
}
