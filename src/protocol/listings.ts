import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { MAX_PAGE_BYTES, MAX_PAGE_ITEMS } from "../base/limits.js";
import { SLOW_MS } from "../base/timings.js";
import type { Condition } from "../model/indexed-values.js";
import type { StoredItem } from "../model/record.js";
import type { PeerId } from "../ring/cluster-map.js";
import { bytesSchema, count, spanSchema, whole } from "../ring/map-schema.js";
import type { Position, Span } from "../ring/position.js";
import { type Call, type Codec, defineCall } from "../transport/call.js";
import { COORDINATOR_TRIPS, type ItemRequest } from "./items.js";

/** Asks for the first records of [position, end), or in reverse the last. The span lies within one range. */
export interface PageRequest extends ItemRequest {
  readonly end: Position;
  readonly reverse: boolean;
  /** Whether tombstones are listed too. Only a forward page can ask for them. */
  readonly withDeleted: boolean;
  /** How many records to look at, tombstones included. */
  readonly limit: number;
}

export interface PageReply {
  /** The part of the span that the page lists completely. It is never empty, so a listing always advances. */
  readonly covered: Span;
  /** The time by which expiry was judged. */
  readonly now: number;
  readonly peers: readonly PeerId[];
  /** Live items, in the order asked for. A strong table's are sent as plain records whose stamp is the version. */
  readonly items: readonly StoredItem[];
}

export function writeSpan(writer: Writer, { start, end }: Span): Writer {
  return writer.latin1(start).latin1(end);
}

export function readSpan(reader: Reader): Span {
  return { start: reader.latin1(), end: reader.latin1() };
}

export function writeItems(writer: Writer, items: readonly StoredItem[]): void {
  writer.list(items, (_, { position, record }) => writer.latin1(position).bytes(record));
}

const REVERSE = 1;
const WITH_DELETED = 2;

const pageRequestCodec: Codec<PageRequest> = {
  write(writer, { position, end, hops, quorum, reverse, withDeleted, limit }) {
    writeSpan(writer, { start: position, end })
      .u8(hops)
      .u8(quorum ?? 0)
      .u8(reverse ? REVERSE : withDeleted ? WITH_DELETED : 0)
      .u32(limit);
  },
  read(reader) {
    const { start: position, end } = readSpan(reader);
    const [hops, quorum, mode, limit] = [reader.u8(), reader.u8() || undefined, reader.u8(), reader.u32() || 1];
    const [reverse, withDeleted] = [mode === REVERSE, mode === WITH_DELETED];
    // A stand-in holds only stray writes and would list too little, so a listing is never sloppy.
    return { position, end, hops, quorum, sloppy: false, reverse, withDeleted, limit };
  },
};

export const pageCall: Call<PageRequest, PageReply> = {
  code: 6,
  name: "page",
  onlyReads: true,
  audience: "client",
  slowMs: SLOW_MS.page,
  onwardTrips: COORDINATOR_TRIPS,
  request: pageRequestCodec,
  reply: {
    write(writer, { covered, now, peers, items }) {
      writeSpan(writer, covered).f64(now);
      writer.list(peers, (_, peer) => writer.latin1(peer));
      writeItems(writer, items);
    },
    read: (reader) => ({
      covered: readSpan(reader),
      now: reader.f64(),
      peers: reader.list(() => reader.latin1()),
      items: reader.list(() => ({ position: reader.latin1(), record: reader.bytes() })),
    }),
  },
};

export const strongPageCall: Call<PageRequest, PageReply> = { ...pageCall, code: 7, name: "strong-page" };

export const MAX_CONDITIONS = 32;
/** A replica takes a search's entries in one turn of the event loop. */
export const MAX_SEARCH_ENTRIES = 16_384;

/** How many pages of its index a replica may walk for a search of this many entries. */
export function pagesFor(limit: number): number {
  return Math.ceil(Math.min(limit, MAX_SEARCH_ENTRIES) / MAX_PAGE_ITEMS);
}

const conditionSchema: v.GenericSchema<unknown, Condition> = v.object({
  index: whole,
  field: v.string(),
  type: v.picklist(["string", "number"]),
  from: bytesSchema,
  to: bytesSchema,
});

/** A search of local indexes. */
export const searchSchema = v.object({
  table: whole,
  conditions: v.pipe(v.array(conditionSchema), v.maxLength(MAX_CONDITIONS), v.readonly()),
  /** Which condition's index is walked. If absent, the peer picks the local one with the fewest entries to walk. */
  driver: v.optional(whole),
  /** The entry to start from. */
  from: bytesSchema,
  /** Only items in these spans, if given. */
  within: v.optional(v.pipe(v.array(spanSchema), v.maxLength(256), v.readonly())),
  quorum: v.optional(count),
  limit: count,
});

export const candidatesSchema = v.object({
  driver: whole,
  /** In order. Each is a term and then an item. */
  entries: v.array(v.string()),
  /** Where the next search starts. Absent when there is no more. */
  next: v.optional(v.string()),
  ranges: whole,
  peers: v.array(v.string()),
});

export type Search = v.InferOutput<typeof searchSchema>;
export type Candidates = v.InferOutput<typeof candidatesSchema>;

export const searchCall: Call<Search, Candidates> = {
  ...defineCall(8, "search", "client", searchSchema, candidatesSchema),
  bytesOf: ({ limit }) => pagesFor(limit) * MAX_PAGE_BYTES,
  onlyReads: true,
  slowMs: SLOW_MS.search,
  onwardTrips: COORDINATOR_TRIPS,
};
