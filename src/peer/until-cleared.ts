import { GOSSIP_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { copiesCall, settledCopiesCall } from "../protocol/copies.js";
import { acceptHereCall, lossesCall } from "../protocol/mending.js";
import { clusterViewCall } from "../protocol/moves.js";
import { standInReadCall, standInWriteCall } from "../protocol/replicas.js";
import { putsCall } from "../protocol/write-batches.js";
import { votersOf } from "../ring/cluster-map.js";
import type { Call } from "../transport/call.js";
import type { Links } from "../transport/links.js";
import type { Clearance } from "./clearance.js";

/** A stand-in promises nothing, and `recover` must work without a majority. */
const HARMLESS = [standInReadCall, standInWriteCall, clusterViewCall, lossesCall, acceptHereCall].map(
  ({ code }) => code,
);
const DIRECT = [copiesCall, settledCopiesCall, putsCall].map(({ code }) => code);

/** Keeps a restarted peer out of every quorum, and dials the voters, until a majority has cleared it. */
export function holdUntilCleared(parts: Parts, gossip: Links, clearance: Clearance): void {
  const { self, maps, reach, handlers, clock } = parts;
  const update = (): void => {
    const doubt = clearance.doubt(self, maps.current);
    reach.doubt = doubt;
    handlers.refusal = doubt && ((call) => (speaksAsReplica(call) ? doubt : undefined));
  };
  const dial = (): void => {
    if (!reach.doubt) return;
    for (const peer of votersOf(maps.current)) if (peer !== self) gossip.connect(peer);
    clock.after(GOSSIP_MS.redial, dial);
  };
  clearance.onCompared = update;
  maps.onChange(update);
  update();
  dial();
}

/** The calls of replicas, repair and moves, by the blocks of codes that `Call` lists, and clients' calls to a replica. */
function speaksAsReplica({ code }: Call<unknown, unknown>): boolean {
  return ((code >= 20 && code < 40) || (code >= 60 && code < 100) || DIRECT.includes(code)) && !HARMLESS.includes(code);
}
