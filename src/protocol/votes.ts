import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { withRingsAsBytes } from "../ring/known-rings.js";
import { clusterMapSchema, whole } from "../ring/map-schema.js";
import { defineCall } from "../transport/call.js";
import { packedAs } from "./maps.js";

const ballotSchema = v.object({ round: whole, proposer: v.string() });
const proposalSchema = v.object({ ballot: ballotSchema, map: clusterMapSchema });

/** What an acceptor has said about the one epoch that it may vote on. */
export const pledgeSchema = v.object({ epoch: whole, promised: ballotSchema, accepted: v.optional(proposalSchema) });

/** A proposer of release 0.1.0 does not say `weighsDoubt`, and would count a doubtful vote in full. */
const everyMotion = { epoch: whole, weighsDoubt: v.optional(v.boolean()) };

const motionSchema = v.variant("type", [
  /** What have you accepted for this epoch? It binds nobody, so it needs no disk. */
  v.object({ type: v.literal("peek"), ...everyMotion }),
  /** Phase one: promise to refuse lower ballots, and say what you have accepted. */
  v.object({ type: v.literal("prepare"), ...everyMotion, ballot: ballotSchema }),
  /** Phase two. */
  v.object({ type: v.literal("accept"), ...everyMotion, ballot: ballotSchema, map: clusterMapSchema }),
]);

const voteSchema = v.variant("type", [
  /** `doubt` says why the voter may have forgotten earlier votes. Such a vote counts only if every voter grants. */
  v.object({ type: v.literal("granted"), accepted: v.optional(proposalSchema), doubt: v.optional(v.string()) }),
  v.object({ type: v.literal("outbid"), round: whole }),
  /** The epoch is settled: here is its map, or a later one. */
  v.object({ type: v.literal("decided"), map: clusterMapSchema }),
]);

type Ballot = v.InferOutput<typeof ballotSchema>;
export type Proposal = v.InferOutput<typeof proposalSchema>;
export type Pledge = v.InferOutput<typeof pledgeSchema>;
export type Motion = v.InferOutput<typeof motionSchema>;
export type Vote = v.InferOutput<typeof voteSchema>;

/** As it is sent or stored. */
export function compacted(value: Motion | Vote | Pledge | Proposal): unknown {
  if ("map" in value) return { ...value, map: withRingsAsBytes(value.map) };
  return "accepted" in value && value.accepted ? { ...value, accepted: compacted(value.accepted) } : value;
}

const [motionCodec, voteCodec] = [packedAs<Motion>(motionSchema, compacted), packedAs<Vote>(voteSchema, compacted)];

export const voteCall = defineCall(43, "vote", "member", motionCodec, voteCodec, TIMEOUT_MS.vote);

export function outranks(a: Ballot, b: Ballot): boolean {
  return a.round > b.round || (a.round === b.round && a.proposer > b.proposer);
}
