import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Position } from "../ring/position.js";
import { type Call, packed } from "../transport/call.js";

const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const name = { start: v.string(), generation: whole };
const names: v.GenericSchema<unknown, readonly RangeName[]> = v.array(v.object(name));

const surveySchema = v.object({
  /** The member's wall clock. */
  now: whole,
  /** The ranges that it is the first replica of, and that have dead records. */
  ranges: v.array(v.object({ ...name, count: whole, dead: whole, highestDeadTime: whole })),
});

export type Survey = v.InferOutput<typeof surveySchema>;

export interface EvidenceRequest {
  readonly epoch: number;
  /** A wall time that every member's clock has reached. */
  readonly expiredBy: number;
  readonly ranges: readonly RangeName[];
}

/** The request is the wall time by which to judge expiry. */
export const surveyCall: Call<number, Survey> = {
  code: 65,
  name: "purge-survey",
  audience: "member",
  timeoutMs: TIMEOUT_MS.purgeSurvey,
  request: packed(whole),
  reply: packed(surveySchema),
};

/** The reply lists those of the ranges that the member vouches for. */
type EvidenceCall = Call<EvidenceRequest, readonly RangeName[]>;

/** The member has stored the range's generation, and then held no stand-in's copy in it. */
export const fenceCall: EvidenceCall = {
  code: 66,
  name: "purge-fence",
  audience: "member",
  request: packed<EvidenceRequest>(v.object({ epoch: whole, expiredBy: whole, ranges: names })),
  reply: packed(names),
};

/** Every replica has all that any of them had. */
export const convergeCall: EvidenceCall = {
  ...fenceCall,
  code: 67,
  name: "purge-level",
  timeoutMs: TIMEOUT_MS.purgeLevel,
};

/** A range as evidence names it. One whose end changes gets a new generation. */
export interface RangeName {
  readonly start: Position;
  readonly generation: number;
}
