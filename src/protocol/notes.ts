// The calls by which peers bring a global index up to date.
import type { Reader, Writer } from "../base/bytes.js";
import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import { readStamp, type Stamp, writeStamp } from "../model/stamp.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { type Call, type Codec, defineCall, nothing } from "../transport/call.js";
import { COORDINATOR_TRIPS } from "./items.js";
import { type Routed, toReplica } from "./replicas.js";

/** The latest bundle that a standby had synced, and in which run of its process. */
export interface NoteMark {
  readonly boot: number;
  readonly bundle: number;
}

/** Some notes of one index, by their ids. */
interface Named {
  readonly index: number;
  readonly deliverer: PeerId;
  readonly ids: readonly number[];
}

export interface Claim extends Named {
  readonly epoch: number;
  /** Of the deliverer's oldest note. */
  readonly ageMs: number;
}

export interface Held {
  readonly mark: NoteMark;
  /** Whether the standby is in the claim's epoch, and made all these notes in it. */
  readonly isCurrent: boolean;
  /** For each id, 1 if the standby has that note. */
  readonly held: Buffer;
}

export interface Delivered extends Named {
  readonly mark: NoteMark;
}

const named: Codec<Named> = {
  write(writer, { index, deliverer, ids }) {
    const bytes = new DataView(new ArrayBuffer(8 * ids.length));
    for (let at = 0; at < ids.length; at++) bytes.setFloat64(8 * at, ids[at] as number);
    writer.u32(index).latin1(deliverer).bytes(new Uint8Array(bytes.buffer));
  },
  read(reader) {
    const [index, deliverer, { buffer, byteOffset, length }] = [reader.u32(), reader.latin1(), reader.bytes()];
    const bytes = new DataView(buffer, byteOffset, length);
    const ids: number[] = [];
    for (let at = 0; at + 8 <= length; at += 8) ids.push(bytes.getFloat64(at));
    return { index, deliverer, ids };
  },
};
const claim: Codec<Claim> = {
  write: (writer, request) => named.write(writer.u32(request.epoch).f64(request.ageMs), request),
  read: (reader) => ({ epoch: reader.u32(), ageMs: reader.whole(), ...named.read(reader) }),
};
const held: Codec<Held> = {
  write: (writer, reply) => writeMark(writer, reply.mark).u8(Number(reply.isCurrent)).bytes(reply.held),
  read: (reader) => ({ mark: readMark(reader), isCurrent: reader.u8() === 1, held: Buffer.from(reader.bytes()) }),
};
const delivered: Codec<Delivered> = {
  write: (writer, request) => named.write(writeMark(writer, request.mark), request),
  read: (reader) => ({ mark: readMark(reader), ...named.read(reader) }),
};

/** A deliverer asks this of each standby before it handles a page of notes. */
export const claimNotesCall = {
  ...defineCall(45, "claim-notes", "member", claim, held, TIMEOUT_MS.poll),
  slowMs: SLOW_MS.replicaSearch,
};

/** Tells a standby which notes were handled, all of them after its mark. */
export const notesDeliveredCall = defineCall(46, "notes-delivered", "member", delivered, nothing, TIMEOUT_MS.replica);

/** Entries that get one and the same record. */
export interface Run {
  readonly stamp: Stamp;
  readonly entries: Position[];
}

export interface RangeRuns extends Routed {
  readonly runs: readonly Run[];
}

/** Entries of a global index, in ranges that the same peers hold: all to be written, or all to be deleted. */
export interface EntryBatch {
  readonly deletes: boolean;
  readonly ranges: readonly RangeRuns[];
}

export function runsIn({ ranges }: EntryBatch): Run[] {
  return ranges.flatMap(({ runs }) => runs);
}

/** The reply names the entries that the replica holds under a higher stamp. For a deletion, only the live ones. */
export const replicaEntriesCall: Call<EntryBatch, Position[]> = {
  code: 47,
  name: "replica-entries",
  ...toReplica,
  slowMs: SLOW_MS.replicaSearch,
  bytesOf: (batch) =>
    runsIn(batch).reduce((sum, { entries }) => entries.reduce((all, { length }) => all + length, sum), 0),
  request: {
    write: (writer, { deletes, ranges }) => writer.u8(Number(deletes)).list(ranges, writeRangeRuns),
    read: (reader) => ({ deletes: reader.u8() === 1, ranges: reader.list(readRangeRuns) }),
  },
  reply: { write: writeEntries, read: readEntries },
};

/** Has a holder of the ranges send the batch to all of them. */
export const putEntriesCall = { ...replicaEntriesCall, code: 48, name: "put-entries", onwardTrips: COORDINATOR_TRIPS };

function writeMark(writer: Writer, { boot, bundle }: NoteMark): Writer {
  return writer.f64(boot).f64(bundle);
}

function readMark(reader: Reader): NoteMark {
  return { boot: reader.whole(), bundle: reader.whole() };
}

function writeRangeRuns(writer: Writer, { position, generation, runs }: RangeRuns): void {
  writer.latin1(position).u32(generation);
  writer.list(runs, (_, { stamp, entries }) => writeEntries(writeStamp(writer, stamp), entries));
}

function readRangeRuns(reader: Reader): RangeRuns {
  return {
    position: reader.latin1(),
    generation: reader.u32(),
    runs: reader.list(() => ({ stamp: readStamp(reader), entries: readEntries(reader) })),
  };
}

function writeEntries(writer: Writer, entries: readonly Position[]): Writer {
  writer.u32(entries.length);
  for (const entry of entries) writer.latin1(entry);
  return writer;
}

function readEntries(reader: Reader): Position[] {
  return reader.list(() => reader.latin1());
}
