import { sleep } from "../../base/clock.js";
import { invalid, isTransient, RingletError } from "../../base/errors.js";
import { WATCH_MS } from "../../base/timings.js";
import type { GetReply } from "../../protocol/items.js";
import { subscribeCall } from "../../protocol/subscriptions.js";
import { type PeerId, tableAt } from "../../ring/cluster-map.js";
import { hasFeature, WATCHING } from "../../ring/features.js";
import type { Position } from "../../ring/position.js";
import { Operation } from "../session/operation.js";
import type { Session } from "../session/session.js";
import { Subscription } from "../session/subscription.js";
import { requireFeature } from "../upgrade.js";

/** Once it succeeds, any later change of the item gives `subscription` notice. On a quorum table it also reads. */
export class Subscribe extends Operation<GetReply | undefined, GetReply | undefined> {
  protected override readonly needsOwner: boolean;

  constructor(
    session: Session,
    position: Position,
    private readonly subscription: Subscription,
  ) {
    super(session, position);
    this.needsOwner = tableAt(session.map, position)?.options.strong ?? false;
  }

  protected send(peer: PeerId): void {
    const { position, subscription, session } = this;
    const remote = session.links.linkTo(peer)?.remote;
    // It would pass the call on and drop the notices, and the watcher would wait for ever.
    if (remote?.gateway && !hasFeature(remote, WATCHING))
      this.fail(invalid(`The gateway at ${peer} cannot relay a watch: upgrade it`), peer);
    else session.connection.subscriber.call(subscription, peer, subscribeCall, { position, hops: 0 }, this);
  }

  protected handle(reply: GetReply | undefined): void {
    this.finish(reply);
  }
}

/**
 * Gives what `look` finds, now and after each notice. `look` must `Subscribe` to all that it is about to read, and only
 * then read, or a change between the two would go unseen. It runs only when the consumer asks for more.
 *
 * The first look fails as any read would. Later ones outlast an outage. The session's scope ends it all.
 */
export async function* lookOnNews<T>(
  session: Session,
  look: (subscription: Subscription) => Promise<T>,
): AsyncGenerator<T, never> {
  const { scope, clock, options } = session;
  await requireFeature(session, WATCHING);
  let backoffMs: number | undefined;
  for (;;) {
    scope?.check();
    const subscription = new Subscription();
    const waiting = { lastError: undefined, cancel: () => subscription.end() };
    scope?.enter(waiting);
    try {
      yield await look(subscription);
      backoffMs = WATCH_MS.firstBackoff;
      await new Promise<void>((resolve) => subscription.onEnd(resolve));
    } catch (error) {
      subscription.end();
      scope?.check();
      if (backoffMs === undefined || !(error instanceof RingletError && isTransient(error))) throw error;
      await sleep(clock, backoffMs * (0.5 + options.random()));
      backoffMs = Math.min(2 * backoffMs, WATCH_MS.maxBackoff);
    } finally {
      subscription.end();
      scope?.leave(waiting);
    }
  }
}
