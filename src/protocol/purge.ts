import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { whole } from "../ring/map-schema.js";
import { defineCall } from "../transport/call.js";

/** A range as evidence names it. One whose end changes gets a new generation. */
const nameSchema = v.object({ start: v.string(), generation: whole });
export type RangeName = v.InferOutput<typeof nameSchema>;
const names: v.GenericSchema<unknown, readonly RangeName[]> = v.array(nameSchema);

const surveySchema = v.object({
  /** The member's wall clock. */
  now: whole,
  /** The ranges that it is the first replica of, and that have dead records. */
  ranges: v.array(v.object({ ...nameSchema.entries, count: whole, dead: whole, highestDeadTime: whole })),
});

export type Survey = v.InferOutput<typeof surveySchema>;

/** `expiredBy` is a wall time that every member's clock has reached. */
const evidenceSchema = v.object({ epoch: whole, expiredBy: whole, ranges: names });
export type EvidenceRequest = v.InferOutput<typeof evidenceSchema>;

/** The request is the wall time by which to judge expiry. */
export const surveyCall = defineCall(65, "purge-survey", "member", whole, surveySchema, TIMEOUT_MS.purgeSurvey);

// The reply to each of these two lists those of the ranges that the member vouches for.

/** The member has stored the range's generation, and then held no stand-in's copy in it. */
export const fenceCall = defineCall(66, "purge-fence", "member", evidenceSchema, names);

/** Every replica has all that any of them had. */
export const convergeCall = defineCall(67, "purge-level", "member", evidenceSchema, names, TIMEOUT_MS.purgeLevel);
