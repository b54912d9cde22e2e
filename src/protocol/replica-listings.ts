import * as v from "valibot";
import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import type { Position, Span } from "../ring/position.js";
import { type Call, defineCall, nothing } from "../transport/call.js";
import { readSpan, writeSpan } from "./listings.js";
import type { Routed } from "./replicas.js";
import { candidatesSchema, searchSchema } from "./searches.js";

export interface Comparison extends Routed {
  readonly end: Position;
  readonly reverse: boolean;
  readonly fingerprint: number;
}

/** A replica's digests of a page, sent only if they differ from the coordinator's. */
export interface Digests {
  readonly covered: Span;
  readonly digests: ReadonlyMap<Position, number>;
}

export const comparePageCall: Call<Comparison, Digests | undefined> = {
  code: 25,
  name: "compare-page",
  audience: "member",
  slowMs: SLOW_MS.replicaPage,
  timeoutMs: TIMEOUT_MS.replica,
  request: {
    write: (writer, { position, end, generation, reverse, fingerprint }) =>
      writer.latin1(position).latin1(end).u32(generation).u8(Number(reverse)).f64(fingerprint),
    read: (reader) => ({
      position: reader.latin1(),
      end: reader.latin1(),
      generation: reader.u32(),
      reverse: reader.u8() === 1,
      fingerprint: reader.f64(),
    }),
  },
  reply: {
    write(writer, reply) {
      if (!reply) return;
      writeSpan(writer, reply.covered).u32(reply.digests.size);
      for (const [position, digest] of reply.digests) writer.latin1(position).f64(digest);
    },
    read: (reader) =>
      reader.remaining === 0
        ? undefined
        : { covered: readSpan(reader), digests: new Map(reader.list(() => [reader.latin1(), reader.f64()] as const)) },
  },
};

export interface SpanCountRequest extends Routed {
  readonly end: Position;
  /** The coordinator's wall time. A replica judges expiry by it, or by its own if that is earlier. */
  readonly now: number;
}

export interface SpanCount {
  readonly fingerprint: number;
  readonly live: number;
}

export const countSpanCall: Call<SpanCountRequest, SpanCount> = {
  code: 32,
  name: "count-span",
  audience: "member",
  slowMs: SLOW_MS.replicaPage,
  timeoutMs: TIMEOUT_MS.replica,
  request: {
    write: (writer, { position, end, generation, now }) => writer.latin1(position).latin1(end).u32(generation).f64(now),
    read: (reader) => ({
      position: reader.latin1(),
      end: reader.latin1(),
      generation: reader.u32(),
      now: reader.f64(),
    }),
  },
  reply: {
    write: (writer, { fingerprint, live }) => writer.f64(fingerprint).f64(live),
    read: (reader) => ({ fingerprint: reader.f64(), live: reader.whole() }),
  },
};

const localSearchSchema = v.object({
  ...searchSchema.entries,
  driver: v.number(),
  ranges: v.array(v.object({ position: v.string(), generation: v.number() })),
});
const foundSchema = v.object({
  ...v.pick(candidatesSchema, ["entries", "next"]).entries,
  /** For a search that counts: the sure entries, which `entries` then leaves out. */
  sure: v.optional(v.array(v.string())),
});

export type LocalSearch = v.InferOutput<typeof localSearchSchema>;
export type Found = v.InferOutput<typeof foundSchema>;

export const localSearchCall = {
  ...defineCall(26, "local-search", "member", localSearchSchema, foundSchema, TIMEOUT_MS.replica),
  slowMs: SLOW_MS.replicaSearch,
};

/** The indexes that a peer has done its part of building. */
export const readyIndexesCall = defineCall(
  75,
  "ready-indexes",
  "member",
  nothing,
  v.array(v.number()),
  TIMEOUT_MS.poll,
);
