// A frame is the sender's epoch (u32), then for each message its code (u8), id (u32), length (u32) and body.
import * as v from "valibot";
import { ERROR_CODES } from "../base/errors.js";
import { type Call, nothing, packed } from "./call.js";

/** The codes that are no call. */
export const REPLY = 0;
export const FAILURE = 1;
/** The id of a call that wants no answer. */
export const NO_REPLY = 0;

/** From a side that is stopping. The other makes no call after its reply, which so marks the end of them. */
export const goAwayCall: Call<void, void> = {
  code: 255,
  name: "last-orders",
  audience: "client",
  request: nothing,
  reply: nothing,
};

export const failureSchema = v.object({ code: v.picklist(ERROR_CODES), message: v.string() });
export const failureCodec = packed(failureSchema);

const EPOCH_BYTES = 4;
const HEADER_BYTES = 9;

/** Whether the messages' lengths add up to the frame's. */
export function isWhole(frame: Buffer): boolean {
  let at = EPOCH_BYTES;
  while (at + HEADER_BYTES <= frame.length) at = endOfMessage(frame, at);
  return at === frame.length;
}

/** Where the bodies begin of the first `most` messages with these codes. */
export function bodiesIn(frame: Buffer, codes: readonly number[], most: number): number[] {
  const bodies: number[] = [];
  for (let at = EPOCH_BYTES; at < frame.length && bodies.length < most; at = endOfMessage(frame, at)) {
    if (codes.includes(frame[at] as number)) bodies.push(at + HEADER_BYTES);
  }
  return bodies;
}

function endOfMessage(frame: Buffer, start: number): number {
  return start + HEADER_BYTES + frame.readUInt32BE(start + HEADER_BYTES - 4);
}
