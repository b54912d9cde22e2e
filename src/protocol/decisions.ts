// The calls of a transaction that go to the owner of the record that holds its decision.
import * as v from "valibot";
import type { Call, Codec } from "../transport/call.js";
import { changeCall } from "./tables.js";
import { type LaterStep, readLaterStep, TO_OWNER, writeLaterStep } from "./transactions.js";

/** "unknown": the record does not say. Only "committed" may be believed, or "aborted" in answer to a commit or an abort. */
const OUTCOMES = ["committed", "aborted", "unknown"] as const;

export interface Verdict {
  readonly outcome: (typeof OUTCOMES)[number];
  readonly generation: number;
  /** For a commit whose outcome is unknown: the record has forgotten every stamp up to this. */
  readonly through: number;
}

const verdictCodec: Codec<Verdict> = {
  write: (writer, { outcome, generation, through }) =>
    writer.u8(OUTCOMES.indexOf(outcome)).u32(generation).f64(through),
  read: (reader) => ({ outcome: reader.oneOf(OUTCOMES), generation: reader.u32(), through: reader.whole() }),
};

export interface CommitRequest extends LaterStep {
  /** The origin awaits none of its commits to this record at or below this time. */
  readonly settledThrough: number;
  /** See `Decision`. */
  readonly positions: Buffer;
}

export const commitCall: Call<CommitRequest, Verdict> = {
  ...TO_OWNER,
  code: 205,
  name: "transaction-commit",
  storedNothing: ({ outcome }) => outcome === "unknown",
  request: {
    write: (writer, request) => writeLaterStep(writer, request).f64(request.settledThrough).rest(request.positions),
    read(reader) {
      const { position, hops, stamp, generation } = readLaterStep(reader);
      return { position, hops, stamp, generation, settledThrough: reader.whole(), positions: reader.rest() };
    },
  },
  reply: verdictCodec,
};

function memberCall(code: number, name: string): Call<LaterStep, Verdict> {
  const request = { write: writeLaterStep, read: readLaterStep };
  return { ...TO_OWNER, audience: "member", code, name, request, reply: verdictCodec };
}

export const lookUpCall: Call<LaterStep, Verdict> = memberCall(206, "transaction-look-up");
/** Makes sure that the attempt never commits, unless it has. */
export const abortCall: Call<LaterStep, Verdict> = memberCall(207, "transaction-abort");
export const forgetCall: Call<LaterStep, Verdict> = memberCall(208, "transaction-forget");

export const provideDecisionsCall = changeCall(209, "provide-decisions", v.null(), "client");
