import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { clusterMapSchema, whole } from "../ring/map-schema.js";
import { defineCall } from "../transport/call.js";

const ballotSchema = v.object({ round: whole, proposer: v.string() });
const proposalSchema = v.object({ ballot: ballotSchema, map: clusterMapSchema });

/** What an acceptor has said about the one epoch that it may vote on. */
export const pledgeSchema = v.object({ epoch: whole, promised: ballotSchema, accepted: v.optional(proposalSchema) });

const motionSchema = v.variant("type", [
  /** What have you accepted for this epoch? It binds nobody, so it needs no disk. */
  v.object({ type: v.literal("peek"), epoch: whole }),
  /** Phase one: promise to refuse lower ballots, and say what you have accepted. */
  v.object({ type: v.literal("prepare"), epoch: whole, ballot: ballotSchema }),
  /** Phase two. */
  v.object({ type: v.literal("accept"), epoch: whole, ballot: ballotSchema, map: clusterMapSchema }),
]);

const voteSchema = v.variant("type", [
  v.object({ type: v.literal("granted"), accepted: v.optional(proposalSchema) }),
  v.object({ type: v.literal("outbid"), round: whole }),
  /** The epoch is settled: here is its map, or a later one. */
  v.object({ type: v.literal("decided"), map: clusterMapSchema }),
]);

type Ballot = v.InferOutput<typeof ballotSchema>;
export type Proposal = v.InferOutput<typeof proposalSchema>;
export type Pledge = v.InferOutput<typeof pledgeSchema>;
export type Motion = v.InferOutput<typeof motionSchema>;
export type Vote = v.InferOutput<typeof voteSchema>;

export const voteCall = defineCall(43, "vote", "member", motionSchema, voteSchema, TIMEOUT_MS.vote);

export function outranks(a: Ballot, b: Ballot): boolean {
  return a.round > b.round || (a.round === b.round && a.proposer > b.proposer);
}
