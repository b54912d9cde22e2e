import type { Parts } from "../forwarding/parts.js";
import type { Hints } from "./hints.js";
import type { ReplicaClocks } from "./replica-clocks.js";

export interface RoundParts extends Parts {
  readonly hints: Hints;
  readonly clocks: ReplicaClocks;
}
