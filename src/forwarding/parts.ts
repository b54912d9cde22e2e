import type { Clock } from "../base/clock.js";
import type { Log } from "../base/log.js";
import type { Random } from "../base/random.js";
import type { CurrentMap } from "../gossip/current-map.js";
import type { Membership } from "../gossip/membership.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Store } from "../storage/store.js";
import type { Handlers } from "../transport/handlers.js";
import type { Links } from "../transport/links.js";
import type { Meter } from "./meter.js";
import type { Reach } from "./reach.js";

/** A peer's services, by name. A part names those that it uses with `Pick`, unless it uses most of them. */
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
  readonly reach: Reach;
  readonly meter: Meter;
}
