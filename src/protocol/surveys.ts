import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { bytesSchema, spanSchema } from "../ring/map-schema.js";
import type { Span } from "../ring/position.js";
import { defineCall, nothing } from "../transport/call.js";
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

const spansSchema: v.GenericSchema<unknown, readonly Span[]> = v.array(spanSchema);
export const surveyCall = defineCall(84, "survey", "member", spansSchema, findingsSchema, TIMEOUT_MS.survey);

const questionSchema = v.object({ draws: v.number(), sizes: v.boolean() });
const readingSchema = v.object({
  draws: v.array(v.tuple([bytesSchema, v.number(), v.number()])),
  sizes: v.array(v.object({ version: v.string(), bytes: v.number(), middle: v.optional(bytesSchema) })),
});
export type Question = v.InferOutput<typeof questionSchema>;
export type Reading = v.InferOutput<typeof readingSchema>;

export const loadSampleCall = defineCall(86, "gauge", "member", questionSchema, readingSchema, TIMEOUT_MS.survey);

/** For each slot of time, the oldest first: pairs of a bucket of latencies and the samples in it. */
const slotsSchema = v.array(v.array(v.tuple([v.number(), v.number()])));
export type TrafficSlots = v.InferOutput<typeof slotsSchema>;

export const trafficCall = defineCall(87, "traffic", "member", nothing, slotsSchema, TIMEOUT_MS.poll);
