// The calls by which peers bring a global index up to date.
import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import { readStamp, type Stamp, writeStamp } from "../model/stamp.js";
import { peerIdSchema, whole } from "../ring/map-schema.js";
import type { Position } from "../ring/position.js";
import { type Call, type Codec, defineCall, nothing } from "../transport/call.js";
import { COORDINATOR_TRIPS } from "./items.js";
import { type Routed, toReplica } from "./replicas.js";

/** How many notes a standby had made, and in which run of its process. */
const noteMarkSchema = v.object({ boot: whole, noted: whole });
export type NoteMark = v.InferOutput<typeof noteMarkSchema>;

const markingSchema = v.object({ deliverer: peerIdSchema, index: whole, pass: whole });

/** A deliverer asks this before it handles a page of notes. `pass` differs from one pass of its outbox to the next. */
export const markNotesCall = {
  ...defineCall(33, "mark-notes", "member", markingSchema, noteMarkSchema, TIMEOUT_MS.poll),
  slowMs: SLOW_MS.replicaSearch,
};

export interface Delivered {
  readonly index: number;
  readonly mark: NoteMark;
  readonly gained: readonly Position[];
  readonly lost: readonly Position[];
}

const delivered: Codec<Delivered> = {
  write: (writer, { index, mark, gained, lost }) =>
    writeEntries(writeEntries(writer.u32(index).f64(mark.boot).f64(mark.noted), gained), lost),
  read: (reader) => ({
    index: reader.u32(),
    mark: { boot: reader.whole(), noted: reader.whole() },
    gained: readEntries(reader),
    lost: readEntries(reader),
  }),
};

/** Tells a standby which entries were handled, all of them after its mark. */
export const notesDeliveredCall = defineCall(34, "notes-delivered", "member", delivered, nothing, TIMEOUT_MS.replica);

/** Entries of one range of a global index: all to be written under one stamp, or each to be deleted under its own. */
export interface EntryBatch extends Routed {
  readonly deletes: boolean;
  readonly stamps: readonly Stamp[];
  readonly entries: readonly Position[];
}

/** The reply names the entries of which the replica holds more than this write. For a deletion, it names none. */
export const replicaEntriesCall: Call<EntryBatch, Position[]> = {
  code: 28,
  name: "replica-entries",
  ...toReplica,
  slowMs: SLOW_MS.replicaSearch,
  bytesOf: ({ entries }) => entries.reduce((sum, { length }) => sum + length, 0),
  request: {
    write: (writer, { position, generation, deletes, stamps, entries }) =>
      writeEntries(writer.latin1(position).u32(generation).u8(Number(deletes)).list(stamps, writeStamp), entries),
    read: (reader) => ({
      position: reader.latin1(),
      generation: reader.u32(),
      deletes: reader.u8() === 1,
      stamps: reader.list(readStamp),
      entries: readEntries(reader),
    }),
  },
  reply: { write: writeEntries, read: readEntries },
};

/** Has a holder of the range send the batch to all of them. */
export const putEntriesCall = { ...replicaEntriesCall, code: 29, name: "put-entries", onwardTrips: COORDINATOR_TRIPS };

function writeEntries(writer: Writer, entries: readonly Position[]): Writer {
  writer.u32(entries.length);
  for (const entry of entries) writer.latin1(entry);
  return writer;
}

function readEntries(reader: Reader): Position[] {
  return reader.list(() => reader.latin1());
}
