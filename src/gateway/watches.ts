import { RingletError } from "../base/errors.js";
import { endingOnFailure, Subscribers } from "../changes/subscribers.js";
import type { Session } from "../client/session/session.js";
import { Subscribe } from "../client/watch/news.js";
import type { GetReply } from "../protocol/items.js";
import { subscribeCall } from "../protocol/subscriptions.js";
import { answerWith, type Handlers } from "../transport/handlers.js";

const STALE_MAP = new RingletError("stale-map", "The gateway and its caller have different maps");
const staleMap = (): Promise<never> => Promise.reject(STALE_MAP);

/** Subscribes at a peer for each client's subscription, and passes the notice on. */
export function relayWatches(session: Session, handlers: Handlers): Subscribers {
  const subscribers = new Subscribers(session.clock, handlers);
  handlers.on(subscribeCall, ({ id, request }, caller, link) => {
    const subscription = subscribers.add(link, id);
    const relay = async (): Promise<GetReply | undefined> => {
      // By an older map than the caller's, a new table would be missing.
      if (session.map.epoch < link.remoteEpoch) await session.refreshAnew();
      return new Subscribe(session, request.position, subscription).run(staleMap);
    };
    answerWith(relay(), endingOnFailure(subscription, caller));
  });
  return subscribers;
}
