import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { bytesSchema, peerIdSchema } from "../ring/map-schema.js";
import { defineCall, nothing } from "../transport/call.js";
import { hotSchema } from "./hot-report.js";
import { damagedPeerSchema, planSchema, progressSchema, recoverySchema } from "./rebalance-reports.js";
import { changeCall } from "./tables.js";

const { view } = TIMEOUT_MS;

/** These two take a whole id, so that a repeat can never hit a later peer at the same address. */
export const leaveCall = changeCall(140, "leave", peerIdSchema);
export const removeCall = changeCall(141, "remove", peerIdSchema);

export const previewRecoveryCall = defineCall(142, "preview-recovery", "admin", nothing, recoverySchema, view);
/** Names the members that the operator agreed to lose. */
export const recoverCall = changeCall(143, "recover", v.array(peerIdSchema));
/** Names the spans that the operator agreed to take as they are. */
export const acceptDamageCall = changeCall(155, "accept-damage", v.array(v.pick(damagedPeerSchema, ["id", "spans"])));

export const planCall = defineCall(144, "plan", "admin", nothing, planSchema, view);
export const progressCall = defineCall(145, "progress", "client", nothing, progressSchema, view);
/** Names the epoch of the plan. */
export const applyCall = changeCall(146, "apply", v.number());
export const cancelCall = changeCall(147, "cancel", v.null());
export const steerCall = changeCall(148, "steer", v.partial(v.pick(progressSchema, ["mode", "paused", "limit"])));

export const hotCall = defineCall(149, "hot", "client", nothing, hotSchema, view);
export const splitCall = changeCall(150, "split", bytesSchema);
