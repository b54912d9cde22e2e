import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { defineCall } from "../transport/call.js";

/** The first request with an id starts a repair, and each later one asks how far it is. */
const requestSchema = v.object({ id: v.pipe(v.string(), v.maxLength(64)), table: v.optional(v.string()) });

const partSchema = v.object({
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

export type RepairRequest = v.InferOutput<typeof requestSchema>;
export type PeerRepair = v.InferOutput<typeof partSchema>;

export const repairCall = defineCall(130, "repair", "admin", requestSchema, v.array(partSchema));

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

export const repairHereCall = defineCall(131, "repair-here", "member", requestSchema, partSchema, TIMEOUT_MS.longPoll);
