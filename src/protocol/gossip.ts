import * as v from "valibot";
import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import { whole } from "../ring/map-schema.js";
import { defineCall, nothing } from "../transport/call.js";
import { journalPointSchema } from "../transport/handlers.js";
import { mapCodec } from "./maps.js";

/** Two confirmations already shorten a suspicion as far as it goes, so more accusers would only lengthen messages. */
export const MAX_ACCUSERS = 3;

export const LIVENESSES = ["alive", "suspect", "dead"] as const;

/** One peer's opinion of another. It changes routing only, and never moves data. */
export type Liveness = (typeof LIVENESSES)[number];

const rumourSchema = v.object({
  id: v.string(),
  /** Raised only by the peer itself, to refute what it hears. 0 until something has been heard from it. */
  incarnation: whole,
  liveness: v.picklist(LIVENESSES),
  address: v.string(),
  release: v.optional(v.string()),
  /** Of a suspect: the peers that each failed to reach it. */
  accusers: v.optional(v.pipe(v.array(v.string()), v.maxLength(MAX_ACCUSERS))),
});

const signalSchema = v.variant("type", [
  /** Answer with `ack`. */
  v.object({ type: v.literal("ping") }),
  v.object({ type: v.literal("ack") }),
  /** Ping the target for me, and answer with `relayed-ack` or `nack`. */
  v.object({ type: v.literal("ping-request"), target: v.string() }),
  v.object({ type: v.literal("relayed-ack"), target: v.string() }),
  /** The target has not answered me either, but you can hear me. */
  v.object({ type: v.literal("nack"), target: v.string() }),
  /** Sent for its rumours and for the epoch on its frame. */
  v.object({ type: v.literal("news") }),
  /** The rumours are all that I know. Answer with `exchange-reply`, which holds all that you know. */
  v.object({ type: v.literal("exchange") }),
  v.object({ type: v.literal("exchange-reply") }),
]);

const messageSchema = v.object({
  signal: signalSchema,
  from: rumourSchema,
  /** What the sender believes of the receiver, so that the accused is the first to know: Lifeguard's buddy system. */
  you: v.optional(rumourSchema),
  rumours: v.array(rumourSchema),
});

/** All that is believed of one peer. */
export type Rumour = Readonly<v.InferOutput<typeof rumourSchema>>;
export type Signal = v.InferOutput<typeof signalSchema>;
export type Message = v.InferOutput<typeof messageSchema>;

export const gossipCall = defineCall(40, "gossip", "member", messageSchema, nothing);

/** Tells a witness how far the sender's journal is synced. */
export const journalPointCall = defineCall(44, "journal-point", "member", journalPointSchema, nothing);

export const fetchMapCall = defineCall(41, "fetch-map", "member", nothing, mapCodec);

/** Answered once the receiver has stored this map or a later one. */
export const offerMapCall = {
  ...defineCall(42, "offer-map", "member", mapCodec, nothing, TIMEOUT_MS.vote),
  slowMs: SLOW_MS.mapOffer,
};
