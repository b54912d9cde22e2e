import * as v from "valibot";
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
