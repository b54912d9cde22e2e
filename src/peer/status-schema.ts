import * as v from "valibot";
import { moveReportSchema } from "../rebalance/report.js";
import { repairReportSchema } from "../repair/report.js";

/** What one peer says of itself. */
export const reportSchema = v.object({
  epoch: v.number(),
  /** The live items that it holds, and the bytes of all its records. */
  items: v.number(),
  bytes: v.number(),
  /** Live peers that it cannot reach directly. */
  unreachable: v.array(v.string()),
  diskError: v.optional(v.string()),
  moves: moveReportSchema,
  repair: repairReportSchema,
});

export type Report = v.InferOutput<typeof reportSchema>;

const memberSchema = v.object({
  id: v.string(),
  address: v.string(),
  liveness: v.picklist(["alive", "suspect", "dead"]),
  state: v.picklist(["joining", "active", "leaving", "removed"]),
  zone: v.string(),
  weight: v.number(),
  /** Its fraction of all replicas. */
  share: v.number(),
  release: v.optional(v.string()),
  /** These are absent for a member that did not answer. */
  items: v.optional(v.number()),
  bytes: v.optional(v.number()),
  moves: v.optional(moveReportSchema),
  repair: v.optional(repairReportSchema),
});

export const statusSchema = v.object({
  cluster: v.string(),
  epoch: v.number(),
  /** No move or join is under way or due. */
  settled: v.boolean(),
  /** Settled, with everyone alive and caught up: one peer may be stopped. */
  healthy: v.boolean(),
  /** Why it is not healthy, a sentence for each reason. */
  problems: v.array(v.string()),
  self: v.object({ id: v.string(), address: v.string(), pid: v.number(), items: v.number() }),
  members: v.array(memberSchema),
});

export type Status = v.InferOutput<typeof statusSchema>;
export type MemberStatus = v.InferOutput<typeof memberSchema>;
