import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { MAX_PAGE_ITEMS } from "../base/limits.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { checkRecord, type StoredItem } from "../model/record.js";
import type { Position, Span } from "../ring/position.js";
import { type Call, defineCall, nothing } from "../transport/call.js";
import { readSpan, writeItems, writeSpan } from "./listings.js";

/** Part or all of one range, with the generation that the sender knows it by. */
export interface Scope {
  readonly span: Span;
  readonly generation: number;
}

export interface Summary {
  readonly fingerprint: number;
  readonly count: number;
}

export interface Comparison extends Scope {
  /** Ascending positions inside the span. The reply has a summary for each piece that they cut it into. */
  readonly cuts: readonly Position[];
}

export interface Offer extends Scope {
  /** Of every record that the sender has in the span. */
  readonly digests: readonly number[];
  readonly wantsItems: boolean;
  /** How many of its own records the receiver looks at. */
  readonly limit: number;
}

export interface Answer {
  /** The answer covers the span up to here. */
  readonly until: Position;
  /** Indexes of the offered digests that the receiver has no record for. */
  readonly unknown: readonly number[];
  /** The receiver's records that were not offered. */
  readonly items: readonly StoredItem[];
}

export interface Delivery extends Scope {
  readonly items: readonly StoredItem[];
}

const betweenReplicas = { audience: "member", timeoutMs: TIMEOUT_MS.reconcile } as const;

export const compareCall: Call<Comparison, Summary[]> = {
  code: 60,
  name: "compare",
  ...betweenReplicas,
  request: {
    write: (writer, request) => writeScope(writer, request).list(request.cuts, (_, cut) => writer.latin1(cut)),
    read: (reader) => ({ ...readScope(reader), cuts: reader.list(() => reader.latin1()) }),
  },
  reply: {
    write: (writer, summaries) =>
      writer.list(summaries, (_, { fingerprint, count }) => writer.f64(fingerprint).u32(count)),
    read: (reader) => reader.list(() => ({ fingerprint: reader.f64(), count: reader.u32() })),
  },
};

export const offerCall: Call<Offer, Answer> = {
  code: 61,
  name: "offer-digests",
  ...betweenReplicas,
  request: {
    write(writer, offer) {
      writeScope(writer, offer).u8(Number(offer.wantsItems)).u32(offer.limit);
      writer.list(offer.digests, (_, digest) => writer.f64(digest));
    },
    read: (reader) => ({
      ...readScope(reader),
      wantsItems: reader.oneOf([false, true]),
      limit: Math.min(reader.u32(), MAX_PAGE_ITEMS) || 1,
      digests: reader.list(() => reader.f64()),
    }),
  },
  reply: {
    write(writer, { until, unknown, items }) {
      writer.latin1(until).list(unknown, (_, index) => writer.u32(index));
      writeItems(writer, items);
    },
    read: (reader) => ({ until: reader.latin1(), unknown: reader.list(() => reader.u32()), items: readItems(reader) }),
  },
};

/** Answered once the items are on the receiver's disk. */
export const deliverCall: Call<Delivery, void> = {
  code: 62,
  name: "deliver",
  ...betweenReplicas,
  request: {
    write: (writer, delivery) => writeItems(writeScope(writer, delivery), delivery.items),
    read: (reader) => ({ ...readScope(reader), items: readItems(reader) }),
  },
  reply: nothing,
};

function writeScope(writer: Writer, { span, generation }: Scope): Writer {
  return writeSpan(writer, span).u32(generation);
}

function readScope(reader: Reader): Scope {
  return { span: readSpan(reader), generation: reader.u32() };
}

function readItems(reader: Reader): StoredItem[] {
  return reader.list(() => ({ position: reader.latin1(), record: checkRecord(reader.bytes()) }));
}

const requestSchema = v.object({ epoch: v.number(), fingerprint: v.number() });
/** Null if the two are in step. Otherwise each shared range's start, generation and fingerprint. */
const replySchema = v.nullable(v.array(v.tuple([v.string(), v.number(), v.number()])));

export const fingerprintsCall = defineCall(
  63,
  "fingerprints",
  "member",
  requestSchema,
  replySchema,
  TIMEOUT_MS.replica,
);

/** As `deliver`, when some replica does not get the items. The receiver then owes a round of anti-entropy. */
export const deliverToSomeCall = { ...deliverCall, code: 64, name: "deliver-to-some" };
