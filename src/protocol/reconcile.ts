import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { MAX_PAGE_ITEMS } from "../base/limits.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { checkRecord, type StoredItem } from "../model/record.js";
import type { Position, Span } from "../ring/position.js";
import { type Call, nothing, packed } from "../transport/call.js";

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
    write: (writer, request) => writeList(writeScope(writer, request), request.cuts, (cut) => writer.latin1(cut)),
    read: (reader) => ({ ...readScope(reader), cuts: reader.list(() => reader.latin1()) }),
  },
  reply: {
    write: (writer, summaries) =>
      writeList(writer, summaries, (summary) => writer.f64(summary.fingerprint).u32(summary.count)),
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
      writeList(writer, offer.digests, (digest) => writer.f64(digest));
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
      writeList(writer.latin1(until), unknown, (index) => writer.u32(index));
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
  return writer.latin1(span.start).latin1(span.end).u32(generation);
}

function readScope(reader: Reader): Scope {
  return { span: { start: reader.latin1(), end: reader.latin1() }, generation: reader.u32() };
}

function writeItems(writer: Writer, items: readonly StoredItem[]): void {
  writeList(writer, items, ({ position, record }) => writer.latin1(position).bytes(record));
}

function readItems(reader: Reader): StoredItem[] {
  return reader.list(() => ({ position: reader.latin1(), record: checkRecord(reader.bytes()) }));
}

function writeList<T>(writer: Writer, items: readonly T[], writeItem: (item: T) => void): void {
  writer.u32(items.length);
  for (const item of items) writeItem(item);
}

const requestSchema = v.object({ epoch: v.number(), fingerprint: v.number() });
/** Null if the two are in step. Otherwise each shared range's start, generation and fingerprint. */
const replySchema = v.nullable(v.array(v.tuple([v.string(), v.number(), v.number()])));

export const fingerprintsCall: Call<v.InferOutput<typeof requestSchema>, v.InferOutput<typeof replySchema>> = {
  code: 63,
  name: "fingerprints",
  audience: "member",
  timeoutMs: TIMEOUT_MS.replica,
  request: packed(requestSchema),
  reply: packed(replySchema),
};

/** As `deliver`, when some replica does not get the items. The receiver then owes a round of anti-entropy. */
export const deliverToSomeCall = { ...deliverCall, code: 64, name: "deliver-to-some" };
