// The calls of change logs. Each but the last three goes to the owner of a head or a page, and is safe to repeat.
import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import { type Bounds, PAGE_BYTES, type ShardView } from "../model/shard.js";
import { type Ballot, readBallot, writeBallot } from "../model/strong-record.js";
import { whole } from "../ring/map-schema.js";
import { checkPosition, type Position } from "../ring/position.js";
import { type Call, type Codec, defineCall, nothing } from "../transport/call.js";
import { type Addressed, OWNER_TRIPS } from "./items.js";
import { addressedCodec } from "./subscriptions.js";

export interface AppendRequest extends Addressed {
  /** The lowest floor of the changes. */
  readonly floor: number;
  /** For each item, every change that is not known to be in the shard, up to some one, in order. */
  readonly entries: Buffer;
}

export interface Appended extends Bounds {
  /** The floor is in the trimmed part, so nothing was appended. */
  readonly isRefused: boolean;
}

function addressedWith<Rest>(rest: Codec<Rest>): Codec<Addressed & Rest> {
  return {
    write(writer, request) {
      addressedCodec.write(writer, request);
      rest.write(writer, request);
    },
    read: (reader) => ({ ...addressedCodec.read(reader), ...rest.read(reader) }),
  };
}

const writeBounds = (writer: Writer, { start, end }: Bounds): Writer => writer.f64(start).f64(end);
const readBounds = (reader: Reader): Bounds => ({ start: reader.whole(), end: reader.whole() });

const pageCodec: Codec<Buffer> = {
  write: (writer, bytes) => writer.rest(bytes),
  read(reader) {
    if (reader.remaining === 0 || reader.remaining === PAGE_BYTES) return reader.rest();
    throw invalid("Malformed bytes: a page of a log is whole, or empty");
  },
};

/** With no entries, it only asks for bounds that the shard has reached. */
export const appendCall: Call<AppendRequest, Appended> = {
  code: 240,
  name: "append-changes",
  audience: "member",
  onwardTrips: OWNER_TRIPS,
  request: addressedWith<Omit<AppendRequest, keyof Addressed>>({
    write: (writer, { floor, entries }) => writer.f64(floor).rest(entries),
    read: (reader) => ({ floor: reader.whole(), entries: reader.rest() }),
  }),
  reply: {
    write: (writer, reply) => writeBounds(writer, reply).u8(reply.isRefused ? 1 : 0),
    read: (reader) => ({ ...readBounds(reader), isRefused: reader.oneOf([false, true]) }),
  },
  bytesOf: ({ entries }) => entries.length,
};

const READ = { audience: "client", onlyReads: true, slowMs: SLOW_MS.item, onwardTrips: OWNER_TRIPS } as const;

/** A linearizable read of a head. The reply leaves out the part of the tail before `from`. */
export const readHeadCall: Call<Addressed & { readonly from: number }, ShardView> = {
  code: 241,
  name: "read-log-head",
  ...READ,
  request: addressedWith({
    write: (writer, { from }) => writer.f64(from),
    read: (reader) => ({ from: reader.whole() }),
  }),
  reply: {
    write: (writer, view) => writeBounds(writer, view).rest(view.tail),
    read: (reader) => ({ ...readBounds(reader), tail: reader.rest() }),
  },
};

export const readPageCall: Call<Addressed, Buffer> = {
  code: 242,
  name: "read-log-page",
  ...READ,
  request: addressedCodec,
  reply: pageCodec,
};

/** No bytes delete the page. */
export const writePageCall: Call<Addressed & { readonly bytes: Buffer }, void> = {
  code: 243,
  name: "write-log-page",
  audience: "member",
  onwardTrips: OWNER_TRIPS,
  request: addressedWith({
    write: (writer, { bytes }) => writer.rest(bytes),
    read: (reader) => ({ bytes: pageCodec.read(reader) }),
  }),
  reply: nothing,
};

/** Asks a replica for the lowest floor, in each shard, of the changes in its records. `generation` is the table's highest. */
export const lowestFloorsCall = defineCall(
  244,
  "lowest-floors",
  "member",
  v.object({ log: whole, generation: whole }),
  v.array(whole),
);

/** Has a peer wait for its rounds in the table with this id. Equal answers show that it inherited no change in between. */
export const settleRoundsCall = defineCall(246, "settle-rounds", "member", whole, v.string());

export interface ClearRequest {
  /** The start of the items' range. */
  readonly position: Position;
  readonly ballot: Ballot;
  /** Each digest names a record of that ballot, all of whose changes are in their shard. */
  readonly items: readonly { readonly position: Position; readonly digest: number }[];
}

/** From an owner to a replica. The answer waits for no sync, since changes that come back are only delivered again. */
export const clearChangesCall: Call<ClearRequest, void> = {
  code: 245,
  name: "clear-changes",
  audience: "member",
  timeoutMs: TIMEOUT_MS.replica,
  request: {
    write: (writer, { position, ballot, items }) =>
      writeBallot(writer.latin1(position), ballot).list(items, (_, item) =>
        writer.latin1(item.position).f64(item.digest),
      ),
    read: (reader) => ({
      position: reader.latin1(),
      ballot: readBallot(reader),
      items: reader.list(() => ({ position: checkPosition(reader.latin1()), digest: reader.whole() })),
    }),
  },
  reply: nothing,
};
