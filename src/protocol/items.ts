import type { Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { SLOW_MS } from "../base/timings.js";
import { type Content, readContent, writeContent } from "../model/content.js";
import { type Context, readContext, writeContext } from "../model/context.js";
import type { RecordBytes } from "../model/record.js";
import { compareStamps, readStamp, type Stamp, writeStamp } from "../model/stamp.js";
import { checkPosition, type Position } from "../ring/position.js";
import type { Call } from "../transport/call.js";

/** What a client, or a peer on its behalf, asks of a key's coordinator. */
export interface Addressed {
  readonly position: Position;
  /** How often it has been forwarded. */
  readonly hops: number;
}

export interface ItemRequest extends Addressed {
  /** `r` or `w`. This and `sloppy` are the table's own when absent. */
  readonly quorum: number | undefined;
  readonly sloppy: boolean | undefined;
}

/** Who answered: a real quorum, too few replicas for one, or stand-ins and no replica. */
const BASES = ["quorum", "sloppy", "stand-ins"] as const;
export type Basis = (typeof BASES)[number];

export interface GetReply {
  readonly basis: Basis;
  /** The coordinator's wall time, by which expiry is judged. */
  readonly now: number;
  readonly record: RecordBytes | undefined;
}

export interface PutRequest extends ItemRequest {
  readonly stamp: Stamp;
  /** Absent for a plain write. */
  readonly after: Context | undefined;
  /** If not 0, the coordinator reckons the expiry from it, so that a client's clock cannot expire a new item. */
  readonly ttlMs: number;
  readonly content: Content;
}

/**
 * `overtaken`: a write quorum has reported, and it holds a write that would hide this one.
 * `below-mark`: nothing was stored, since tombstones with higher stamps may have been purged.
 */
const PUT_OUTCOMES = ["stored", "overtaken", "below-mark"] as const;

export interface PutReply {
  readonly outcome: (typeof PUT_OUTCOMES)[number];
  readonly basis: Basis;
  /** The time that a raised stamp must exceed. */
  readonly raiseAbove: number;
  /** Absent for a plain write, whose stamp is its version. */
  readonly version: Context | undefined;
}

/** Forwarding to a replica, its round, and one more to hedge or repair. */
export const COORDINATOR_TRIPS = 3;
/** Forwarding to the owner, and its rounds to claim the range, learn the key and store it. */
export const OWNER_TRIPS = 4;

export const getCall: Call<ItemRequest, GetReply> = {
  code: 2,
  name: "get",
  onlyReads: true,
  audience: "client",
  slowMs: SLOW_MS.item,
  onwardTrips: COORDINATOR_TRIPS,
  request: { write: writeItemRequest, read: readItemRequest },
  reply: {
    write(writer, { basis, now, record }) {
      writer.u8(BASES.indexOf(basis)).f64(now);
      if (record) writer.lasting(record);
    },
    read: (reader) => ({
      basis: reader.oneOf(BASES),
      now: reader.f64(),
      record: reader.remaining > 0 ? reader.rest() : undefined,
    }),
  },
};

export const putCall: Call<PutRequest, PutReply> = {
  code: 3,
  name: "put",
  audience: "client",
  slowMs: SLOW_MS.item,
  onwardTrips: COORDINATOR_TRIPS,
  storedNothing: ({ outcome }) => outcome === "below-mark",
  request: {
    write(writer, request) {
      writeItemRequest(writer, request);
      writeContent(writeStamp(writer, request.stamp).f64(request.ttlMs), request.content);
      if (request.after) writeContext(writer, request.after);
    },
    read(reader) {
      const { position, hops, quorum, sloppy } = readItemRequest(reader);
      const stamp = readStamp(reader);
      const ttlMs = reader.whole();
      const content = readContent(reader);
      return { position, hops, quorum, sloppy, stamp, ttlMs, content, after: readLastContext(reader) };
    },
  },
  reply: {
    write(writer, { outcome, basis, raiseAbove, version }) {
      writer.u8(PUT_OUTCOMES.indexOf(outcome)).u8(BASES.indexOf(basis)).f64(raiseAbove);
      if (version) writeContext(writer, version);
    },
    read: (reader) => ({
      outcome: reader.oneOf(PUT_OUTCOMES),
      basis: reader.oneOf(BASES),
      raiseAbove: reader.whole(),
      version: readLastContext(reader),
    }),
  },
};

const SLOPPY = [undefined, false, true] as const;

function writeItemRequest(writer: Writer, { position, hops, quorum, sloppy }: ItemRequest): void {
  writer
    .latin1(position)
    .u8(hops)
    .u8(quorum ?? 0)
    .u8(SLOPPY.indexOf(sloppy));
}

function readItemRequest(reader: Reader): ItemRequest {
  return {
    position: checkPosition(reader.latin1()),
    hops: reader.u8(),
    quorum: reader.u8() || undefined,
    sloppy: reader.oneOf(SLOPPY),
  };
}

/** Merging costs the product of two contexts' sizes, so an outsider's must be bounded. */
const MAX_CONTEXT_BYTES = 96 * 1024;

function readLastContext(reader: Reader): Context | undefined {
  if (reader.remaining > MAX_CONTEXT_BYTES) throw new RingletError("too-large", "The version is over 96 KiB");
  return reader.remaining > 0 ? readContext(reader) : undefined;
}

export interface WriteRequest extends PutRequest {
  /** Only in `add-conflicts`: more values that stand beside this one, each with a higher stamp. */
  readonly others?: readonly { readonly stamp: Stamp; readonly content: Content }[];
}

/** Each value costs its coordinator a pass over the record, and one call must not hold up the peer. */
export const MAX_CONFLICTS_A_CALL = 100;

/** An `after` write of several values, which may take a key past the limit on conflicts. */
export const addConflictsCall: Call<WriteRequest, PutReply> = {
  ...putCall,
  code: 15,
  name: "add-conflicts",
  slowMs: SLOW_MS.conflicts,
  request: {
    write(writer, { others = [], ...put }) {
      writer.list(others, (_, { stamp, content }) => writeContent(writeStamp(writer, stamp), content));
      putCall.request.write(writer, put);
    },
    read(reader) {
      const others = reader.list(() => ({ stamp: readStamp(reader), content: readContent(reader) }));
      const put = putCall.request.read(reader);
      const isInOrder = others.every(({ stamp }) => compareStamps(stamp, put.stamp) > 0);
      if (put.after && isInOrder && others.length < MAX_CONFLICTS_A_CALL) return { ...put, others };
      throw new RingletError("invalid", "Malformed bytes: expected a context, and up to 100 values, the oldest last");
    },
  },
};
