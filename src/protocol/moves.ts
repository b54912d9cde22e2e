import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import type { ClusterMap, PeerId } from "../ring/cluster-map.js";
import { clusterMapSchema, peerIdSchema } from "../ring/map-schema.js";
import type { Dropped, RangeVersion } from "../ring/range-edits.js";
import { type Call, nothing, packed } from "../transport/call.js";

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
export const catchUpCall: Call<RangeVersion, boolean> = {
  code: 80,
  name: "catch-up",
  audience: "member",
  request: packed(v.object(version)),
  reply: packed(v.boolean()),
};

/** Steps that are done, and that the map has yet to show. */
export interface Finished {
  readonly caughtUp: readonly RangeVersion[];
  readonly dropped: readonly Dropped[];
}

/** Answered once the map shows them. */
export const finishedCall: Call<Finished, void> = {
  code: 81,
  name: "finished",
  audience: "member",
  timeoutMs: TIMEOUT_MS.longPoll,
  request: packed(
    v.object({ caughtUp: v.array(v.object(version)), dropped: v.array(v.object({ ...version, peer: peerIdSchema })) }),
  ),
  reply: nothing,
};

export const moveReportCall: Call<void, MoveReport> = {
  code: 82,
  name: "move-report",
  audience: "member",
  timeoutMs: TIMEOUT_MS.poll,
  request: nothing,
  reply: packed(moveReportSchema),
};

/** Whether the peer has requests that copying should make way for. */
export const busyCall: Call<void, boolean> = {
  code: 83,
  name: "busy",
  audience: "member",
  timeoutMs: TIMEOUT_MS.poll,
  request: nothing,
  reply: packed(v.boolean()),
};

export const hostCall: Call<void, string> = {
  code: 89,
  name: "host",
  audience: "member",
  timeoutMs: TIMEOUT_MS.poll,
  request: nothing,
  reply: packed(v.string()),
};

export interface ClusterView {
  readonly map: ClusterMap;
  /** The members that it does not believe dead. */
  readonly living: readonly PeerId[];
}

export const clusterViewCall: Call<void, ClusterView> = {
  code: 85,
  name: "testify",
  audience: "member",
  timeoutMs: TIMEOUT_MS.longPoll,
  request: nothing,
  reply: packed<ClusterView>(v.object({ map: clusterMapSchema, living: v.array(v.string()) })),
};
