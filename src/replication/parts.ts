import type { Meter } from "../forwarding/meter.js";
import type { Parts } from "../forwarding/parts.js";
import type { Reach } from "../forwarding/reach.js";
import type { Hints } from "./hints.js";
import type { ReplicaClocks } from "./replica-clocks.js";

export interface RoundParts extends Parts {
  readonly reach: Reach;
  readonly hints: Hints;
  readonly meter: Meter;
  readonly clocks: ReplicaClocks;
}
