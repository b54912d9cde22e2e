// What the operator is shown. The client imports this file.
import * as v from "valibot";
import { spanSchema } from "../ring/map-schema.js";
import { moveReportSchema } from "./moves.js";

const peer = { id: v.string(), address: v.string() };
const state = v.picklist(["joining", "active", "leaving", "removed"]);
const change = v.object({ now: v.number(), after: v.number() });

/** Why moves that are due do not begin: `member-down` holds back only those that merely even things out. */
const hold = v.picklist(["paused", "manual", "member-down"]);
export type Hold = v.InferOutput<typeof hold>;

export const planSchema = v.object({
  /** What `apply` must be given. */
  epoch: v.number(),
  /** False when `apply` would do nothing. */
  due: v.boolean(),
  /** Whether a join, a leave, a removal or a replica count calls for it, and not just balance. */
  needed: v.boolean(),
  /** Whether it takes a hot spot's load off overloaded peers. */
  relieves: v.boolean(),
  waitsFor: v.optional(hold),
  /** Ranges that are moving already. `after` takes them as done, and the costs leave them out. */
  moving: v.number(),
  /** The ranges whose peers change, the splits that come first, and what must be copied. */
  ranges: v.number(),
  splits: v.number(),
  bytes: v.number(),
  items: v.number(),
  expectedMs: v.number(),
  /** The fullest peer's part of the rings, over its part of the weight. */
  imbalance: change,
  peers: v.array(
    v.object({
      ...peer,
      state,
      /** Its fraction of all stored bytes, or of the rings while nothing is stored. */
      data: change,
      /** Its fraction of the last 20 seconds' requests to replicas. Absent if there were none. */
      load: v.optional(change),
      gainsBytes: v.number(),
      losesBytes: v.number(),
    }),
  ),
});

export type RebalancePlan = v.InferOutput<typeof planSchema>;

const outcomeSchema = v.object({
  durationMs: v.number(),
  bytes: v.number(),
  items: v.number(),
  imbalance: v.object({ before: v.number(), after: v.number() }),
  /** Of requests, as their coordinators timed them. Absent when there were none. */
  p99Ms: v.object({ before: v.optional(v.number()), during: v.optional(v.number()) }),
});

export type RebalanceOutcome = v.InferOutput<typeof outcomeSchema>;

export const progressSchema = v.object({
  epoch: v.number(),
  mode: v.picklist(["auto", "manual"]),
  paused: v.boolean(),
  /** Bytes a second for each peer, or 0 for none. */
  limit: v.number(),
  /** No move, join, departure or clean-up is under way or due. */
  settled: v.boolean(),
  /** Present when further moves are due and will not begin by themselves. */
  waitsFor: v.optional(hold),
  /** Ranges that are moving, and ranges that a former replica has yet to drop. */
  moving: v.number(),
  dropping: v.number(),
  peers: v.array(
    v.object({
      ...peer,
      state,
      /** Ranges that are moving to it. */
      ranges: v.number(),
      /** A progress bar: all that it has to copy in this rebalance, and how much of that it has. */
      totalBytes: v.number(),
      doneBytes: v.number(),
      /** Absent if it did not answer. */
      report: v.optional(moveReportSchema),
    }),
  ),
  /** Of the rebalance under way, so far, or else of the last. */
  outcome: v.optional(outcomeSchema),
});

export type RebalanceProgress = v.InferOutput<typeof progressSchema>;

const portion = v.object({ ranges: v.number(), share: v.number() });

/** A living peer with lost spans that have too few good copies, or with a map and votes that it cannot trust. */
export const damagedPeerSchema = v.object({
  ...peer,
  stateLoss: v.optional(v.string()),
  tables: v.array(v.object({ table: v.string(), spans: v.number() })),
  spans: v.array(spanSchema),
});

export type DamagedPeer = v.InferOutput<typeof damagedPeerSchema>;

export const recoverySchema = v.object({
  survivors: v.array(v.object(peer)),
  /** The members that would be removed for good. */
  lost: v.array(v.object(peer)),
  /** If not, the lost may also have made changes to the map that no survivor has heard of. */
  hasMajority: v.boolean(),
  /**
   * `gone`: no copy survives. `doubtful`: acknowledged writes may be missing. `partial`: the part of `doubtful` with no
   * replica left, but only a copy that a move was making or dropping. `share` is of the table.
   */
  losses: v.array(v.object({ table: v.string(), gone: portion, doubtful: portion, partial: v.optional(portion) })),
  /** These peers would serve what they have left. Acknowledged writes may be missing, and deleted items may return. */
  damaged: v.optional(v.array(damagedPeerSchema)),
  /** The global indexes that would be built anew from the surviving items. */
  rebuilds: v.optional(v.array(v.object({ table: v.string(), field: v.string() }))),
});

export type Recovery = v.InferOutput<typeof recoverySchema>;
