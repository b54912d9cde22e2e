import * as v from "valibot";
import { Reader, Writer } from "../base/bytes.js";
import { MAX_PAGE_BYTES, MAX_PAGE_ITEMS } from "../base/limits.js";
import { SLOW_MS } from "../base/timings.js";
import { type Condition, MAX_IN_VALUES } from "../model/condition.js";
import { readCondition, writeCondition } from "../model/condition-format.js";
import { MAX_INDEXES } from "../ring/index-edits.js";
import { bytesSchema, count, spanSchema, whole } from "../ring/map-schema.js";
import { type Call, defineCall } from "../transport/call.js";
import { COORDINATOR_TRIPS } from "./items.js";

/** A replica takes a search's entries in one turn of the event loop. */
export const MAX_SEARCH_ENTRIES = 16_384;
export const MAX_LANES = MAX_IN_VALUES;

/** How many pages of its index a replica may walk for a search of this many entries. */
export function pagesFor(limit: number): number {
  return Math.ceil(Math.min(limit, MAX_SEARCH_ENTRIES) / MAX_PAGE_ITEMS);
}

export function encodeFilter(condition: Condition): string {
  const writer = new Writer(256);
  writeCondition(writer, condition);
  return writer.finish().toString("latin1");
}

export function decodeFilter(bytes: string): Condition {
  return readCondition(new Reader(Buffer.from(bytes, "latin1")));
}

/** The same places behind each prefix of one index, merged into one order. A place is the rest of an entry. */
const walkSchema = v.object({
  index: whole,
  /** How many of the index's fields a prefix has the parts for. */
  fixed: whole,
  prefixes: v.pipe(v.array(bytesSchema), v.maxLength(MAX_LANES), v.readonly()),
  places: v.object({ start: bytesSchema, end: bytesSchema }),
});

/** How release 0.1.0 asks for a walk: by bounds on an element's bytes, with `to` left out. */
const boundsSchema = v.object({
  index: whole,
  field: v.string(),
  type: v.picklist(["string", "number"]),
  from: bytesSchema,
  to: bytesSchema,
});

/** A search of local indexes. It has `walks`, or, from or for release 0.1.0, `conditions`. */
export const searchSchema = v.object({
  table: whole,
  walks: v.optional(v.pipe(v.array(walkSchema), v.maxLength(MAX_INDEXES), v.readonly())),
  conditions: v.pipe(v.array(boundsSchema), v.maxLength(MAX_INDEXES), v.readonly()),
  /** Which of them is walked. If absent, the peer picks the one with the fewest entries. */
  driver: v.optional(whole),
  reverse: v.optional(v.boolean()),
  /** A condition that replicas check on their own copies, so that only likely items are read by a quorum. */
  filter: v.optional(bytesSchema),
  /** Where to resume, as in `next`. Empty at the start. */
  from: bytesSchema,
  /** Only items in these spans, if given. */
  within: v.optional(v.pipe(v.array(spanSchema), v.maxLength(256), v.readonly())),
  quorum: v.optional(count),
  /** Entries that are sure on a whole read quorum are then counted, and left out. */
  counts: v.optional(v.boolean()),
  limit: count,
});

export const candidatesSchema = v.object({
  driver: whole,
  /** Their places, in the order asked for. */
  entries: v.array(v.string()),
  /** What is left lies from here up, or in reverse below here. Absent when there is no more. */
  next: v.optional(v.string()),
  counted: v.optional(whole),
  ranges: whole,
  peers: v.array(v.string()),
});

export type IndexWalk = v.InferOutput<typeof walkSchema>;
export type ElementBounds = v.InferOutput<typeof boundsSchema>;
export type Search = v.InferOutput<typeof searchSchema>;
export type Candidates = v.InferOutput<typeof candidatesSchema>;

export const searchCall: Call<Search, Candidates> = {
  ...defineCall(8, "search", "client", searchSchema, candidatesSchema),
  bytesOf: ({ limit }) => pagesFor(limit) * MAX_PAGE_BYTES,
  onlyReads: true,
  slowMs: SLOW_MS.search,
  onwardTrips: COORDINATOR_TRIPS,
};

const text = v.optional(v.string());
/** A listing that must look at each item to count it: a `find` if it has a filter, and otherwise a `scan`. */
const countSchema = v.object({
  table: whole,
  /** Of the map that the caller planned by. */
  epoch: whole,
  filter: v.optional(bytesSchema),
  options: v.object({
    key: text,
    orderBy: text,
    from: text,
    to: text,
    prefix: text,
    reverse: v.optional(v.boolean()),
    r: v.optional(count),
  }),
  resumeAt: v.optional(bytesSchema),
  /** The peer may stop once it has counted this many. */
  limit: v.optional(count),
});
const countedSchema = v.object({
  count: whole,
  resumeAt: v.optional(bytesSchema),
  /** The items from `resumeAt` on, or from the start, take too long to check within a call. The caller must list them. */
  gaveUp: v.boolean(),
  ranges: v.array(v.string()),
  peers: v.array(v.string()),
  index: text,
  order: text,
});

export type CountRequest = v.InferOutput<typeof countSchema>;
export type Counted = v.InferOutput<typeof countedSchema>;

/** Has a peer go through a stretch of the listing, so that its values do not travel to the caller. */
export const countCall: Call<CountRequest, Counted> = {
  ...defineCall(18, "count", "client", countSchema, countedSchema),
  bytesOf: () => MAX_PAGE_BYTES,
  onlyReads: true,
};
