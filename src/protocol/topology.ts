import * as v from "valibot";
import { SLOW_MS } from "../base/timings.js";
import type { ClusterMap, PeerId } from "../ring/cluster-map.js";
import { clusterMapSchema } from "../ring/map-schema.js";
import { type Call, defineCall, nothing, packed } from "../transport/call.js";

/** All that a client needs to go straight to a key's owners. */
export interface Topology {
  readonly map: ClusterMap;
  readonly peers: readonly { readonly id: PeerId; readonly address: string }[];
  /** For a token that is limited to these tables. The map then lacks the others. */
  readonly limitedTo?: readonly string[] | undefined;
}

export const topologyCodec = packed<Topology>(
  v.object({
    map: clusterMapSchema,
    peers: v.array(v.object({ id: v.string(), address: v.string() })),
    limitedTo: v.optional(v.array(v.string())),
  }),
);

export const topologyCall: Call<void, Topology> = {
  ...defineCall(120, "topology", "client", nothing, topologyCodec),
  onlyReads: true,
  slowMs: SLOW_MS.topology,
};

/** The epoch of the latest map, once a majority of the voters has confirmed that there is no later one. */
export const latestEpochCall = defineCall(171, "latest-epoch", "client", nothing, v.number());

/** Fails if the caller's token may not use a table of this name. A client asks so that the refusal is a peer's, and is logged. */
export const checkTableCall = defineCall(179, "check-table", "client", v.string(), nothing);
