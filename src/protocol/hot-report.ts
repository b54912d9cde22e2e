// What `ringlet hot` shows. The client imports this file.
import * as v from "valibot";

const place = { key: v.optional(v.string()), sort: v.optional(v.union([v.string(), v.number()])) };
/** A range's edge: a hash out of 2^32, and the key and sort key if it lies inside that hash. */
const edge = v.object({ hash: v.number(), ...place });
/** The addresses of the replicas. */
const replicas = v.array(v.string());

/** The item requests that succeeded in each of the latest slots of time, the oldest first. An idle slot has no p99. */
const trafficSchema = v.object({
  slotSeconds: v.number(),
  slots: v.array(v.object({ rate: v.number(), p99Ms: v.optional(v.number()) })),
});

/** Every `rate` is in requests a second, estimated from a sample. */
export const hotSchema = v.object({
  /** How far back the sample reaches. */
  seconds: v.number(),
  rate: v.number(),
  /** False if some member did not answer, and its requests are missing. */
  complete: v.boolean(),
  /** Release 0.1.0 does not say, and its peers are left out. */
  traffic: v.optional(trafficSchema),
  /** `rate` is of the ranges that the peer holds, so a request counts at each replica. */
  peers: v.array(
    v.object({ id: v.string(), address: v.string(), rate: v.number(), fairRate: v.number(), overloaded: v.boolean() }),
  ),
  /** The busiest, each with its busiest keys. */
  ranges: v.array(
    v.object({
      table: v.string(),
      from: edge,
      to: edge,
      replicas,
      rate: v.number(),
      keys: v.array(v.object({ key: v.string(), rate: v.number() })),
    }),
  ),
  /** The hottest first. Empty when nothing stands out. */
  spots: v.array(
    v.object({
      /** `range`: many keys. `tenant`: one key, many sort keys. `item`: a single item. */
      kind: v.picklist(["range", "tenant", "item"]),
      table: v.string(),
      /** The item, or else the place at which the requests divide in half. */
      ...place,
      rate: v.number(),
      replicas,
      /** `split` it, make the table `spread`, `add-peers`, `change-keys` in the application, or `none` is needed. */
      remedy: v.picklist(["split", "spread", "add-peers", "change-keys", "none"]),
      /** The remedy in sentences. */
      advice: v.string(),
    }),
  ),
});

export type HotReport = v.InferOutput<typeof hotSchema>;
export type Traffic = v.InferOutput<typeof trafficSchema>;
export type HotSpot = HotReport["spots"][number];
