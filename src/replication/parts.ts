import type { Parts } from "../forwarding/parts.js";
import type { Hints } from "./hints.js";
import type { Replicator } from "./quorum/replicator.js";
import type { ReplicaClocks } from "./replica-clocks.js";

/** What coordinators, owners and their rounds use between them, which is nearly all of a peer's services. */
export type ReplicationParts = Omit<Parts, "bulk"> & {
  readonly hints: Hints;
  readonly clocks: ReplicaClocks;
  readonly replicator: Replicator;
};
