// A frame is the sender's epoch (u32), then for each message its code (u8), id (u32), length (u32) and body.
import * as v from "valibot";
import { u32At } from "../base/bytes.js";
import { ERROR_CODES } from "../base/errors.js";
import { defineCall, nothing, packed } from "./call.js";

/** Every other code is a call. */
export const REPLY = 0;
export const FAILURE = 1;
/** The id of a call that wants no answer. */
export const NO_REPLY = 0;

/** From a side that is stopping. The other makes no call after replying, so the reply marks the end of its calls. */
export const goAwayCall = defineCall(255, "go-away", "client", nothing, nothing);

export const failureSchema = v.object({ code: v.picklist(ERROR_CODES), message: v.string() });
export const failureCodec = packed(failureSchema);

const EPOCH_BYTES = 4;
const HEADER_BYTES = 9;

/** Whether the messages' lengths add up to the frame's. */
export function isWhole(frame: Buffer): boolean {
  let at = EPOCH_BYTES;
  while (at + HEADER_BYTES <= frame.length) at += HEADER_BYTES + u32At(frame, at + HEADER_BYTES - 4);
  return at === frame.length;
}
