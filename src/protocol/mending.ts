import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { spanSchema } from "../ring/map-schema.js";
import { defineCall, nothing } from "../transport/call.js";

const lossesSchema = v.object({
  spans: v.array(spanSchema),
  /** Why the peer's map and votes may be missing or out of date. */
  stateLoss: v.optional(v.string()),
});
export type PeerLosses = v.InferOutput<typeof lossesSchema>;

export const lossesCall = defineCall(78, "losses", "member", nothing, lossesSchema, TIMEOUT_MS.poll);

/** `keep`: drop nothing in these spans. `serve`: also stop waiting for more good copies of them. */
const acceptanceSchema = v.object({ step: v.picklist(["keep", "serve"]), spans: v.array(spanSchema) });
export type Acceptance = v.InferOutput<typeof acceptanceSchema>;

export const acceptHereCall = defineCall(79, "accept-here", "member", acceptanceSchema, nothing, TIMEOUT_MS.longPoll);
