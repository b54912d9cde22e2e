import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { type Call, packed } from "../transport/call.js";

/** The first request with an id starts a repair, and each later one asks how far it is. */
export const repairRequestSchema = v.object({ id: v.pipe(v.string(), v.maxLength(64)), table: v.optional(v.string()) });

export const peerRepairSchema = v.object({
  address: v.string(),
  done: v.boolean(),
  /** One comparison is of one range with one other replica. */
  comparisons: v.number(),
  compared: v.number(),
  /** Records that it sent or received, and their bytes. */
  items: v.number(),
  bytes: v.number(),
  /** Why it could not finish. */
  problem: v.optional(v.string()),
});

export type RepairRequest = v.InferOutput<typeof repairRequestSchema>;
export type PeerRepair = v.InferOutput<typeof peerRepairSchema>;

export const repairCall: Call<RepairRequest, PeerRepair[]> = {
  code: 130,
  name: "repair",
  audience: "admin",
  request: packed(repairRequestSchema),
  reply: packed(v.array(peerRepairSchema)),
};

export const repairReportSchema = v.object({
  /** Keys with a hint that this peer has yet to deliver. */
  hints: v.number(),
  /** Those of them that are sloppy writes, which no replica may have. */
  standInCopies: v.number(),
  /** As far as this peer can know, every replica of its ranges has every acknowledged write. */
  caughtUp: v.boolean(),
  /** Why the latest round was incomplete, while another is owed. */
  failure: v.optional(v.string()),
  /** Deleted and expired items that still take up space here. */
  unpurged: v.number(),
  /** The members without whose word those cannot be purged. */
  purgeWaitsFor: v.array(v.string()),
  /** This peer's id. */
  peer: v.string(),
});

export type RepairReport = v.InferOutput<typeof repairReportSchema>;

export const repairHereCall: Call<RepairRequest, PeerRepair> = {
  code: 131,
  name: "repair-here",
  audience: "member",
  timeoutMs: TIMEOUT_MS.longPoll,
  request: packed(repairRequestSchema),
  reply: packed(peerRepairSchema),
};
