import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { clusterMapSchema } from "../ring/map-schema.js";
import { type Call, defineCall, nothing } from "../transport/call.js";

/** `founder` is the address of the peer that founded it. */
const foundedSchema = v.object({ cluster: v.string(), founder: v.string() });
export type Founded = v.InferOutput<typeof foundedSchema>;

export const initCall = defineCall(101, "init", "admin", nothing, foundedSchema, TIMEOUT_MS.mapChange);
export const foundCall: Call<void, Founded> = { ...initCall, code: 102, name: "found", audience: "join" };

const candidateSchema = v.object({
  id: v.string(),
  address: v.string(),
  zone: v.string(),
  weight: v.pipe(v.number(), v.finite(), v.gtValue(0)),
  replace: v.optional(v.string()),
});

export type Candidate = v.InferOutput<typeof candidateSchema>;

export const joinCall = defineCall(100, "join", "join", candidateSchema, clusterMapSchema, TIMEOUT_MS.join);
export const locateCall = defineCall(103, "locate", "join", nothing, v.object({ address: v.optional(v.string()) }));
