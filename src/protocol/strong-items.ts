import { SLOW_MS } from "../base/timings.js";
import { type Content, readContent, writeContent } from "../model/content.js";
import { readStamp, type Stamp, writeStamp } from "../model/stamp.js";
import { type Result, readResult, writeResult } from "../model/strong-record.js";
import { checkPosition } from "../ring/position.js";
import type { Call } from "../transport/call.js";
import { type Addressed, OWNER_TRIPS } from "./items.js";

export interface StrongReading {
  readonly version: number;
  readonly content: Content;
}

export const ANY_VERSION = -1;
export const KEEP_EXPIRY = -1;

/** A put, a delete (a put of a tombstone) or an increment. */
export interface Change extends Addressed {
  /** The operation's identity, the same in every attempt. */
  readonly stamp: Stamp;
  /** The origin no longer waits for any of its operations at or below this time. */
  readonly settledThrough: number;
  /** The hash of an idempotency key, which is then the identity in place of the stamp. Otherwise 0. */
  readonly idempotency: number;
  /** The version that the key must have: 0 for absent, or `ANY_VERSION`. */
  readonly expected: number;
  /** 0 for the content's own expiry, or `KEEP_EXPIRY`. */
  readonly ttlMs: number;
  /** The content to put, or the number to add. */
  readonly effect: Content | number;
}

/** The owner cannot tell whether it has run this operation before. It has not run it now. */
export interface Forgotten {
  readonly outcome: "forgotten";
  readonly through: number;
}

export type ChangeReply = Result | Forgotten;

export const strongGetCall: Call<Addressed, StrongReading> = {
  code: 4,
  name: "strong-get",
  onlyReads: true,
  audience: "client",
  slowMs: SLOW_MS.item,
  onwardTrips: OWNER_TRIPS,
  request: {
    write: (writer, { position, hops }) => writer.latin1(position).u8(hops),
    read: (reader) => ({ position: checkPosition(reader.latin1()), hops: reader.u8() }),
  },
  reply: {
    write: (writer, { version, content }) => writeContent(writer.f64(version), content),
    read: (reader) => ({ version: reader.whole(), content: readContent(reader) }),
  },
};

export const changeItemCall: Call<Change, ChangeReply> = {
  code: 5,
  name: "strong-change",
  audience: "client",
  slowMs: SLOW_MS.item,
  onwardTrips: OWNER_TRIPS,
  storedNothing: ({ outcome }) => outcome === "forgotten",
  request: {
    write(writer, { position, hops, stamp, settledThrough, idempotency, expected, ttlMs, effect }) {
      writeStamp(writer.latin1(position).u8(hops), stamp);
      writer
        .f64(settledThrough)
        .f64(idempotency)
        .f64(expected + 1)
        .f64(ttlMs + 1);
      if (typeof effect === "number") writer.u8(1).f64(effect);
      else writeContent(writer.u8(0), effect);
    },
    read: (reader) => ({
      position: checkPosition(reader.latin1()),
      hops: reader.u8(),
      stamp: readStamp(reader),
      settledThrough: reader.whole(),
      idempotency: reader.whole(),
      expected: reader.whole() - 1,
      ttlMs: reader.whole() - 1,
      effect: reader.u8() === 1 ? reader.f64() : readContent(reader),
    }),
  },
  reply: {
    write: (writer, reply) =>
      reply.outcome === "forgotten" ? writer.u8(1).f64(reply.through) : writeResult(writer.u8(0), reply),
    read: (reader) => (reader.u8() === 1 ? { outcome: "forgotten", through: reader.whole() } : readResult(reader)),
  },
};
