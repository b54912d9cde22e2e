import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { clusterMapSchema, peerIdSchema } from "../ring/map-schema.js";
import type { Dropped, RangeVersion } from "../ring/range-edits.js";
import { defineCall, nothing } from "../transport/call.js";

/** One peer's part in the moves under way. */
export const moveReportSchema = v.object({
  /** Of the map that it is working from. */
  epoch: v.number(),
  /** Ranges that it has yet to catch up on. */
  copying: v.number(),
  /** Ranges that it has yet to hand over and drop. */
  dropping: v.number(),
  /** Since the latest rebalance began. */
  copiedBytes: v.number(),
  copiedItems: v.number(),
  /** Its copying from a live peer has failed, and made no progress since. */
  stuck: v.boolean(),
  /** The peers that a cutover of its own is waiting for, and that fail to answer it. */
  unheard: v.array(v.string()),
  /** Kept until the work that met it is over. */
  lastError: v.optional(v.string()),
});

export type MoveReport = v.InferOutput<typeof moveReportSchema>;

const version = { start: v.string(), end: v.string(), generation: v.number() };

/** Has a peer of the new list catch up. The reply is whether it has, after `REBALANCE_MS.catchUpWait` at most. */
export const catchUpCall = defineCall<RangeVersion, boolean>(80, "catch-up", "member", v.object(version), v.boolean());

/** Steps that are done, and that the map has yet to show. */
export interface Finished {
  readonly caughtUp: readonly RangeVersion[];
  readonly dropped: readonly Dropped[];
}

const finishedSchema: v.GenericSchema<unknown, Finished> = v.object({
  caughtUp: v.array(v.object(version)),
  dropped: v.array(v.object({ ...version, peer: peerIdSchema })),
});

/** Answered once the map shows them. */
export const finishedCall = defineCall(81, "finished", "member", finishedSchema, nothing, TIMEOUT_MS.longPoll);

export const moveReportCall = defineCall(82, "move-report", "member", nothing, moveReportSchema, TIMEOUT_MS.poll);

/** Whether the peer has requests that copying should make way for. */
export const busyCall = defineCall(83, "busy", "member", nothing, v.boolean(), TIMEOUT_MS.poll);

export const hostCall = defineCall(89, "host", "member", nothing, v.string(), TIMEOUT_MS.poll);

/** `living` is the members that the peer does not believe dead. */
const viewSchema = v.object({ map: clusterMapSchema, living: v.array(v.string()) });
export type ClusterView = v.InferOutput<typeof viewSchema>;

export const clusterViewCall = defineCall(85, "testify", "member", nothing, viewSchema, TIMEOUT_MS.longPoll);
