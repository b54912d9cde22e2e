import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { bytesSchema, peerIdSchema } from "../ring/map-schema.js";
import { type Call, nothing, packed } from "../transport/call.js";
import { type HotReport, hotSchema } from "./hot-report.js";
import {
  planSchema,
  progressSchema,
  type RebalancePlan,
  type RebalanceProgress,
  type Recovery,
  recoverySchema,
} from "./rebalance-reports.js";
import { changeCall } from "./tables.js";

/** These two take a whole id, so that a repeat can never hit a later peer at the same address. */
export const leaveCall = changeCall(140, "leave", peerIdSchema);
export const removeCall = changeCall(141, "remove", peerIdSchema);

export const previewRecoveryCall: Call<void, Recovery> = viewCall(142, "preview-recovery", recoverySchema);
/** Names the members that the operator agreed to lose. */
export const recoverCall = changeCall(143, "recover", v.array(peerIdSchema));

export const planCall: Call<void, RebalancePlan> = viewCall(144, "plan", planSchema);
export const progressCall: Call<void, RebalanceProgress> = {
  ...viewCall(145, "progress", progressSchema),
  audience: "client",
};
/** Names the epoch of the plan. */
export const applyCall = changeCall(146, "apply", v.number());
export const cancelCall = changeCall(147, "cancel", v.null());
export const steerCall = changeCall(148, "steer", v.partial(v.pick(progressSchema, ["mode", "paused", "limit"])));

export const hotCall: Call<void, HotReport> = { ...viewCall(149, "hot", hotSchema), audience: "client" };
export const splitCall = changeCall(150, "split", bytesSchema);

function viewCall<Reply>(code: number, name: string, schema: v.GenericSchema<unknown, Reply>): Call<void, Reply> {
  return { code, name, audience: "admin", timeoutMs: TIMEOUT_MS.view, request: nothing, reply: packed(schema) };
}
