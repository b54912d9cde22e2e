import type { Clock } from "../base/clock.js";
import { RingletError } from "../base/errors.js";
import { WATCH_MS } from "../base/timings.js";
import { Subscription } from "../client/session/subscription.js";
import { keepSubscriptionsCall, noticeCall, unsubscribeCall, withNotice } from "../protocol/subscriptions.js";
import type { Waiter } from "../transport/call.js";
import type { Handlers, Inbound } from "../transport/handlers.js";

/** Past this many from clients, a new one is refused. Those from peers have their own allowance, as large. */
export const MAX_SUBSCRIPTIONS = 100_000;

const FULL = new RingletError(
  "overloaded",
  "This peer or gateway has 100,000 watchers: share one among the users of a key, or add peers",
);

type Origin = "clients" | "peers";

interface OnLink {
  readonly link: Inbound;
  readonly origin: Origin;
  readonly counts: Record<Origin, number>;
  readonly byId: Map<number, Subscription>;
  isLeased: boolean;
  wasHeard: boolean;
  checksum: number;
}

/** One notice that a link is owed. */
class Owed {
  constructor(
    private readonly onLink: OnLink,
    private readonly id: number,
  ) {}

  onNotice(): void {
    const { onLink, id } = this;
    onLink.checksum = withNotice(onLink.checksum, id);
    onLink.link.signal(noticeCall, id);
  }

  undo(): void {
    const { byId, counts, origin } = this.onLink;
    byId.delete(this.id);
    counts[origin]--;
  }
}

/** The side of a peer or gateway that owes notices. It keeps a few words for each, and never a value. */
export class Subscribers {
  readonly counts: Record<Origin, number> = { clients: 0, peers: 0 };
  limit = MAX_SUBSCRIPTIONS;
  private readonly onLinks = new Map<Inbound, OnLink>();

  constructor(
    private readonly clock: Clock,
    handlers: Handlers,
  ) {
    handlers.on(unsubscribeCall, (id, _, link) => this.onLinks.get(link)?.byId.get(id)?.end());
    handlers.on(keepSubscriptionsCall, (_, caller, link) => {
      const onLink = this.onLinks.get(link);
      if (onLink) onLink.wasHeard = true;
      caller.reply(onLink?.checksum ?? 0);
    });
  }

  /** Its notice goes to `link`. Call this before any wait, so that it is there for an `unsubscribe` to find. */
  add(link: Inbound, id: number): Subscription {
    if (!link.open) throw new RingletError("unavailable", "The subscriber has gone");
    const onLink = this.onLink(link);
    const { origin } = onLink;
    onLink.byId.get(id)?.end();
    if (this.counts[origin] >= this.limit) throw FULL;
    const owed = new Owed(onLink, id);
    const subscription = new Subscription(owed);
    onLink.byId.set(id, subscription);
    onLink.wasHeard = true;
    if (!onLink.isLeased) this.lease(onLink);
    this.counts[origin]++;
    subscription.onEnd(owed);
    return subscription;
  }

  private onLink(link: Inbound): OnLink {
    const known = this.onLinks.get(link);
    if (known) return known;
    const origin = link.peer === "" ? "clients" : "peers";
    const { counts } = this;
    const onLink: OnLink = { link, origin, counts, byId: new Map(), isLeased: false, wasHeard: true, checksum: 0 };
    this.onLinks.set(link, onLink);
    link.onClose(() => {
      this.onLinks.delete(link);
      for (const subscription of onLink.byId.values()) subscription.end();
    });
    return onLink;
  }

  /** A machine that loses power closes no link. The notices make a subscriber that was only paused ask again. */
  private lease(onLink: OnLink): void {
    onLink.isLeased = true;
    this.clock.after(WATCH_MS.lease, () => {
      if (!onLink.wasHeard) for (const subscription of onLink.byId.values()) subscription.notify();
      onLink.wasHeard = onLink.isLeased = false;
      if (onLink.byId.size > 0) this.lease(onLink);
    });
  }
}

/** A caller that is refused waits for no notice. */
export function endingOnFailure<Reply>(subscription: Subscription, caller: Waiter<Reply, void>): Waiter<Reply, void> {
  return {
    reply: (reply) => caller.reply(reply),
    holds: (bytes) => caller.holds?.(bytes),
    fail(error) {
      subscription.end();
      caller.fail(error);
    },
  };
}
