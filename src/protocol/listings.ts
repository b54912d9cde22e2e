import type { Reader, Writer } from "../base/bytes.js";
import { SLOW_MS } from "../base/timings.js";
import type { StoredItem } from "../model/record.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Position, Span } from "../ring/position.js";
import type { Call, Codec } from "../transport/call.js";
import { COORDINATOR_TRIPS, type ItemRequest } from "./items.js";

/** Asks for the first records of [position, end), or in reverse the last. The span lies within one range. */
export interface PageRequest extends ItemRequest {
  readonly end: Position;
  readonly reverse: boolean;
  /** Whether tombstones are listed too. A peer of release 0.1.0 can do so only forwards. */
  readonly withDeleted: boolean;
  /** Asks for the number of items, forwards, in place of the items. A peer of release 0.1.0 sends them anyway. */
  readonly counts: boolean;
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
  /** In place of the items. */
  readonly count?: number | undefined;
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
const COUNTS = 4;

const pageRequestCodec: Codec<PageRequest> = {
  write(writer, { position, end, hops, quorum, reverse, withDeleted, counts, limit }) {
    writeSpan(writer, { start: position, end })
      .u8(hops)
      .u8(quorum ?? 0)
      .u8(counts ? COUNTS : (reverse ? REVERSE : 0) | (withDeleted ? WITH_DELETED : 0))
      .u32(limit);
  },
  read(reader) {
    const { start: position, end } = readSpan(reader);
    const [hops, quorum, mode, limit] = [reader.u8(), reader.u8() || undefined, reader.u8(), reader.u32() || 1];
    const [reverse, withDeleted, counts] = [(mode & REVERSE) > 0, (mode & WITH_DELETED) > 0, mode === COUNTS];
    // A stand-in holds only stray writes and would list too little, so a listing is never sloppy.
    return { position, end, hops, quorum, sloppy: false, reverse, withDeleted, counts, limit };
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
    write(writer, { covered, now, peers, items, count }) {
      writeSpan(writer, covered).f64(now);
      writer.list(peers, (_, peer) => writer.latin1(peer));
      writeItems(writer, items);
      if (count !== undefined) writer.f64(count);
    },
    read: (reader) => ({
      covered: readSpan(reader),
      now: reader.f64(),
      peers: reader.list(() => reader.latin1()),
      items: reader.list(() => ({ position: reader.latin1(), record: reader.bytes() })),
      count: reader.remaining > 0 ? reader.whole() : undefined,
    }),
  },
};

export const strongPageCall: Call<PageRequest, PageReply> = { ...pageCall, code: 7, name: "strong-page" };
