import type { Clock } from "../../base/clock.js";
import type { RingletError } from "../../base/errors.js";
import { WATCH_MS } from "../../base/timings.js";
import {
  keepSubscriptionsCall,
  type Numbered,
  noticeCall,
  unsubscribeCall,
  withNotice,
} from "../../protocol/subscriptions.js";
import type { PeerId } from "../../ring/cluster-map.js";
import type { Call, Waiter } from "../../transport/call.js";
import type { Handlers, Inbound } from "../../transport/handlers.js";
import type { Link } from "../../transport/link.js";
import type { Links } from "../../transport/links.js";
import type { Subscription } from "./subscription.js";

interface OnLink {
  readonly byId: Map<number, Subscription>;
  isKept: boolean;
  /** Of the notices received. */
  checksum: number;
}

/** It lives as long as its subscription. A closure would keep the request, its round and its reply alive too. */
class Asked {
  constructor(
    private readonly link: Link,
    private readonly byId: OnLink["byId"],
    private readonly id: number,
  ) {}

  undo(): void {
    if (this.byId.delete(this.id)) this.link.signal(unsubscribeCall, this.id);
  }
}

/** The side of a process that asks for notices. When a link may have lost one, all its subscriptions get notice. */
export class Subscriber {
  private readonly onLinks = new Map<Inbound, OnLink>();
  private lastId = 0;

  constructor(
    private readonly clock: Clock,
    private readonly links: Links,
    handlers: Handlers,
  ) {
    handlers.on(noticeCall, (id, _, link) => {
      const onLink = this.onLinks.get(link);
      if (!onLink) return;
      const subscription = onLink.byId.get(id);
      onLink.byId.delete(id);
      onLink.checksum = withNotice(onLink.checksum, id);
      subscription?.notify();
    });
  }

  /** Makes a call that subscribes at `peer`. If the call succeeds, that peer's notice goes to `subscription`. */
  call<Request, Reply>(
    subscription: Subscription,
    peer: PeerId,
    call: Call<Numbered<Request>, Reply>,
    request: Request,
    waiter: Waiter<Reply>,
  ): void {
    const fail = (error: RingletError): void => waiter.fail(error, peer);
    const slow = (): void => waiter.slow?.(peer);
    // A subscription lives and dies with one link, so that link must be known before the call leaves.
    const link = this.links.linkTo(peer);
    if (!link) {
      const reply = (): void => this.call(subscription, peer, call, request, waiter);
      this.links.call(peer, { ...keepSubscriptionsCall, slowMs: call.slowMs }, undefined, { reply, fail, slow });
      return;
    }
    const id = ++this.lastId;
    const byId = this.keptOn(link);
    const asked = new Asked(link, byId, id);
    byId.set(id, subscription);
    const attempt: Waiter<Reply> = {
      reply(reply) {
        // Not before the answer: the signal could overtake a call that waits for admission, which would then stay.
        subscription.onEnd(asked);
        waiter.reply(reply, peer);
      },
      fail(error) {
        asked.undo();
        fail(error);
      },
      slow,
    };
    link.call(call, { id, request }, attempt);
  }

  private keptOn(link: Link): OnLink["byId"] {
    const known = this.onLinks.get(link);
    const onLink = known ?? { byId: new Map(), isKept: false, checksum: 0 };
    if (!known) {
      this.onLinks.set(link, onLink);
      link.onClose(() => {
        this.onLinks.delete(link);
        notifyAll(onLink);
      });
    }
    if (!onLink.isKept) this.keepLater(link, onLink);
    return onLink.byId;
  }

  /** A peer that is frozen or cut off closes no link, and its silence would pass for an item that does not change. */
  private keepLater(link: Link, onLink: OnLink): void {
    const reply = (checksum: number): void => {
      if (checksum !== onLink.checksum) notifyAll(onLink);
      onLink.checksum = checksum;
      this.keepLater(link, onLink);
    };
    const fail = ({ code }: RingletError): void => {
      if (code !== "overloaded") notifyAll(onLink);
      this.keepLater(link, onLink);
    };
    const slow = (): void => {
      if (link.stalled) notifyAll(onLink);
    };
    onLink.isKept = true;
    this.clock.after(WATCH_MS.keep, () => {
      onLink.isKept = link.open && onLink.byId.size > 0;
      if (onLink.isKept) link.call(keepSubscriptionsCall, undefined, { reply, fail, slow });
    });
  }
}

function notifyAll({ byId }: OnLink): void {
  for (const subscription of [...byId.values()]) subscription.notify();
}
