import type { Clock } from "../base/clock.js";
import type { Log } from "../base/log.js";
import type { Random } from "../base/random.js";
import type { CurrentMap } from "../gossip/current-map.js";
import type { Membership } from "../gossip/membership.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Store } from "../storage/store.js";
import type { Handlers } from "../transport/handlers.js";
import type { Links } from "../transport/links.js";

/** What everything above gossip and storage is built from. */
export interface Parts {
  readonly self: PeerId;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly handlers: Handlers;
  readonly maps: CurrentMap;
  readonly membership: Membership;
  readonly store: Store;
  /** For requests and other small messages. */
  readonly links: Links;
  /** For copying and repair. */
  readonly bulk: Links;
}
