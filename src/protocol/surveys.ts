import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { bytesSchema, spanSchema } from "../ring/map-schema.js";
import type { Span } from "../ring/position.js";
import { type Call, packed } from "../transport/call.js";
import { moveReportSchema } from "./moves.js";

/** One rebalance as one peer saw it. */
export const runSchema = v.object({
  fromEpoch: v.number(),
  toEpoch: v.number(),
  durationMs: v.number(),
  imbalanceBefore: v.number(),
  imbalanceAfter: v.number(),
  bytes: v.number(),
  items: v.number(),
  resting: v.array(v.number()),
  during: v.array(v.number()),
});

export type Run = v.InferOutput<typeof runSchema>;

export const sizeSchema = v.object({ bytes: v.number(), count: v.number() });
const findingsSchema = v.object({
  /** Of its copy of each span asked about. */
  sizes: v.array(sizeSchema),
  isBusy: v.boolean(),
  report: moveReportSchema,
  run: v.optional(runSchema),
});
export type Findings = v.InferOutput<typeof findingsSchema>;

export const surveyCall: Call<readonly Span[], Findings> = {
  code: 84,
  name: "survey",
  audience: "member",
  timeoutMs: TIMEOUT_MS.survey,
  request: packed<readonly Span[]>(v.array(spanSchema)),
  reply: packed(findingsSchema),
};

const questionSchema = v.object({ draws: v.number(), sizes: v.boolean() });
const readingSchema = v.object({
  draws: v.array(v.tuple([bytesSchema, v.number(), v.number()])),
  sizes: v.array(v.object({ version: v.string(), bytes: v.number(), middle: v.optional(bytesSchema) })),
});
export type Question = v.InferOutput<typeof questionSchema>;
export type Reading = v.InferOutput<typeof readingSchema>;

export const loadSampleCall: Call<Question, Reading> = {
  code: 86,
  name: "gauge",
  audience: "member",
  timeoutMs: TIMEOUT_MS.survey,
  request: packed(questionSchema),
  reply: packed(readingSchema),
};
