// A cut is every table as it was when one epoch began. It is named by that epoch.
import * as v from "valibot";
import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import { TABLES_SPAN } from "../model/key-space.js";
import type { StoredItem } from "../model/record.js";
import { clusterMapSchema, count, peerIdSchema, spanSchema } from "../ring/map-schema.js";
import type { Span } from "../ring/position.js";
import { type Call, type Codec, defineCall, nothing } from "../transport/call.js";
import { COORDINATOR_TRIPS } from "./items.js";
import { readSpan, writeItems, writeSpan } from "./listings.js";

/** No table has more replicas. */
const MAX_PINNERS = 255;

const wallTime = v.pipe(v.number(), v.finite());
/** Random, and told only to whoever took the cut. Its epoch is public, so any token that may back up could name that. */
const ticket = v.pipe(v.string(), v.maxLength(64));
const takenSchema = v.object({
  /** The map of the cut's own epoch. */
  map: clusterMapSchema,
  /** The members that have pinned it, and what their clocks showed as they did. */
  pins: v.array(v.object({ peer: peerIdSchema, time: wallTime })),
  ticket,
});
export type TakenCut = v.InferOutput<typeof takenSchema>;

/** A repeat takes another cut, and the first one's lease runs out. */
export const takeCutCall = defineCall(160, "take-cut", "client", nothing, takenSchema, TIMEOUT_MS.mapChange);

const leaseSchema = v.object({ epoch: count, ticket, action: v.picklist(["renew", "release"]) });
/** Only the peer that took the cut says which ticket releases it. */
const pinLeaseSchema = v.object({ epoch: count, ticket, action: v.picklist(["claim", "renew", "release"]) });
export type Lease = v.InferOutput<typeof pinLeaseSchema>;

/** Any peer passes it on to every member, and waits for none. */
export const leaseCutCall = defineCall(161, "lease-cut", "client", leaseSchema, nothing);

/** Answered with the time of the pin. */
export const leasePinCall = defineCall(36, "lease-pin", "member", pinLeaseSchema, wallTime, TIMEOUT_MS.longPoll);

/** Whole records in order, tombstones too. */
export interface CutPage {
  readonly items: readonly StoredItem[];
  /** The first part of the span, of which the page is all. It is never empty. */
  readonly covered: Span;
}

const pageCodec: Codec<CutPage> = {
  write: (writer, { covered, items }) => writeItems(writeSpan(writer, covered), items),
  read: (reader) => ({
    covered: readSpan(reader),
    items: reader.list(() => ({ position: reader.latin1(), record: reader.bytes() })),
  }),
};

const pinPageSchema = v.object({
  epoch: count,
  span: v.pipe(
    spanSchema,
    v.check(({ end }) => end <= TABLES_SPAN.end, "A cut holds only tables"),
  ),
});
export type PinPageRequest = v.InferOutput<typeof pinPageSchema>;

export const pinPageCall: Call<PinPageRequest, CutPage> = {
  ...defineCall(37, "pin-page", "member", pinPageSchema, pageCodec, TIMEOUT_MS.replica),
  slowMs: SLOW_MS.replicaPage,
};

/** Only the caller keeps the cut's map, so it says whose pins have the span, and how many of them to merge. */
const cutPageSchema = v.object({
  ...pinPageSchema.entries,
  peers: v.pipe(v.array(peerIdSchema), v.maxLength(MAX_PINNERS), v.readonly()),
  needed: count,
});
export type CutPageRequest = v.InferOutput<typeof cutPageSchema>;

export const cutPageCall: Call<CutPageRequest, CutPage> = {
  ...defineCall(162, "cut-page", "client", cutPageSchema, pageCodec),
  onlyReads: true,
  slowMs: SLOW_MS.page,
  onwardTrips: COORDINATOR_TRIPS,
};
