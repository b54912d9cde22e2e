import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import { checkRecord, type RecordBytes } from "../model/record.js";
import { readStamp, type Stamp, writeStamp } from "../model/stamp.js";
import type { Position } from "../ring/position.js";
import { type Call, nothing } from "../transport/call.js";

/** A request names the generation that routed it, so that a replica can refuse one that counts an outdated quorum. */
export interface Routed {
  readonly position: Position;
  readonly generation: number;
}

export interface ReplicaRead extends Routed {
  /** Of the coordinator's own record. A replica that agrees need not send its copy. */
  readonly digest: number;
}

export const AGREES = "agrees";
export const ABSENT = "absent";
export type ReplicaRecord = RecordBytes | typeof AGREES | typeof ABSENT;

export interface ReplicaWrite extends Routed {
  readonly record: RecordBytes;
}

/** What a replica holds beyond the record that it was sent. Absent when it now holds just that. */
export interface Beyond {
  readonly floor: Stamp;
  readonly highest: Stamp;
}

export const toReplica = { audience: "member", slowMs: SLOW_MS.replica, timeoutMs: TIMEOUT_MS.replica } as const;

const READ_TAGS = [AGREES, ABSENT, "record"] as const;

export const replicaReadCall: Call<ReplicaRead, ReplicaRecord> = {
  code: 20,
  name: "replica-read",
  onlyReads: true,
  ...toReplica,
  request: {
    write: (writer, { position, generation, digest }) => writer.latin1(position).u32(generation).f64(digest),
    read: (reader) => ({ position: reader.latin1(), generation: reader.u32(), digest: reader.f64() }),
  },
  reply: {
    write(writer, reply) {
      if (typeof reply === "string") writer.u8(READ_TAGS.indexOf(reply));
      else writer.u8(READ_TAGS.indexOf("record")).rest(reply);
    },
    read(reader) {
      const tag = reader.oneOf(READ_TAGS);
      return tag === "record" ? checkRecord(reader.rest()) : tag;
    },
  },
};

export const replicaWriteCall: Call<ReplicaWrite, Beyond | undefined> = {
  code: 21,
  name: "replica-write",
  bytesOf: ({ record }) => record.length,
  ...toReplica,
  request: {
    write: (writer, { position, generation, record }) => writer.latin1(position).u32(generation).lasting(record),
    read: (reader) => ({ position: reader.latin1(), generation: reader.u32(), record: checkRecord(reader.rest()) }),
  },
  reply: {
    write: (writer, beyond) => beyond && writeStamp(writeStamp(writer, beyond.floor), beyond.highest),
    read: (reader) => (reader.remaining > 0 ? { floor: readStamp(reader), highest: readStamp(reader) } : undefined),
  },
};

export const standInReadCall = { ...replicaReadCall, code: 22, name: "stand-in-read" };
export const standInWriteCall = { ...replicaWriteCall, code: 23, name: "stand-in-write" };

export const wallTimeCall: Call<void, number> = {
  code: 27,
  name: "wall-time",
  ...toReplica,
  request: nothing,
  reply: { write: (writer, now) => writer.f64(now), read: (reader) => reader.f64() },
};
