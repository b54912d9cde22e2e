// Many writes in one call, with one answer that lists only the exceptions.
import { Reader, type Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { SLOW_MS } from "../base/timings.js";
import { checkOverwrite, OVERWRITE_HEADER_BYTES } from "../model/quorum-formats.js";
import { checkRecord, type StoredItem } from "../model/record.js";
import { readStamp, writeStamp } from "../model/stamp.js";
import { checkPosition } from "../ring/position.js";
import { BYTES_PER_CALL } from "../transport/admission-control.js";
import { type Call, type Codec, pack } from "../transport/call.js";
import { failureCodec } from "../transport/frames.js";
import { FULL_CLIENT_BATCH } from "../transport/link.js";
import { MAX_DIRECT_RECORD_BYTES } from "./copies.js";
import { type Beyond, type ReplicaWrite, toReplica } from "./replicas.js";

/** A write that the replica refused, or that it stored and holds more than. All others are on its disk as they were sent. */
export interface Exception {
  /** The write's place in its batch. */
  readonly at: number;
  readonly outcome: Beyond | RingletError;
}

const OUTCOMES = ["beyond", "refused"] as const;

const exceptions: Codec<readonly Exception[]> = {
  write: (writer, all) => writer.list(all, writeException),
  read: (reader) => reader.list(readException),
};

/** One call is applied in one turn, so a longer one would hold up the requests behind it. */
export const MAX_REPLICA_WRITES = 256;

export const replicaWritesCall: Call<readonly ReplicaWrite[], readonly Exception[]> = {
  code: 30,
  name: "replica-writes",
  ...toReplica,
  bytesOf: (writes) => writes.reduce((sum, { record }) => sum + record.length, 0),
  request: {
    write(writer, writes) {
      writer.u32(writes.length);
      for (const { position, generation, record } of writes) {
        writer.latin1(position).u32(generation).u32(record.length).lasting(record);
      }
    },
    read(reader) {
      const writes: ReplicaWrite[] = [];
      for (let left = readCount(reader, MAX_REPLICA_WRITES); left > 0; left--) {
        writes.push({ position: reader.latin1(), generation: reader.u32(), record: checkRecord(reader.bytes()) });
      }
      return writes;
    },
  },
  reply: exceptions,
};

/** A larger value goes to a coordinator, so that the origin sends it only once. */
export const MAX_DIRECT_VALUE_BYTES = MAX_DIRECT_RECORD_BYTES - OVERWRITE_HEADER_BYTES;

/** A plain put or delete, as the record that the replicas store. */
export interface DirectPut extends StoredItem {
  /** The replicas that the origin sends it to, as one bit for each place in the preference list, the first lowest. */
  readonly asked: number;
}

/** What an origin asks of one replica, for all the plain writes in a frame. */
export interface PutsRequest {
  /** Of the map that routed them. One epoch fixes every generation and every table's `w`. */
  readonly epoch: number;
  readonly puts: readonly DirectPut[];
}

export const putsCall: Call<PutsRequest, readonly Exception[]> = {
  code: 10,
  name: "puts",
  audience: "client",
  slowMs: SLOW_MS.replica,
  bytesOf: ({ puts }) => puts.length * BYTES_PER_CALL,
  request: {
    write(writer, { epoch, puts }) {
      writer.u32(epoch).u32(puts.length);
      for (const { position, asked, record } of puts) writer.latin1(position).u32(asked).bytes(record);
    },
    read(reader) {
      const epoch = reader.u32();
      const puts: DirectPut[] = [];
      for (let left = readCount(reader, FULL_CLIENT_BATCH); left > 0; left--) {
        puts.push({ position: checkPosition(reader.latin1()), asked: reader.u32(), record: readDirectRecord(reader) });
      }
      return { epoch, puts };
    },
  },
  reply: exceptions,
};

/** Any other format would let an outsider forge dots, or store a strong table's record in a quorum table. */
function readDirectRecord(reader: Reader): Buffer {
  const record = reader.bytes();
  if (record.length <= MAX_DIRECT_RECORD_BYTES) return checkOverwrite(record);
  throw new RingletError("too-large", `A record of over ${MAX_DIRECT_RECORD_BYTES} bytes needs a coordinator`);
}

function readCount(reader: Reader, most: number): number {
  const count = reader.u32();
  if (count > most) throw new RingletError("too-large", `One call writes ${most} keys at most`);
  return count;
}

function writeException(writer: Writer, { at, outcome }: Exception): void {
  writer.u32(at);
  if (outcome instanceof RingletError) {
    writer.u8(OUTCOMES.indexOf("refused")).bytes(pack({ code: outcome.code, message: outcome.message }));
  } else writeStamp(writeStamp(writer.u8(OUTCOMES.indexOf("beyond")), outcome.floor), outcome.highest);
}

function readException(reader: Reader): Exception {
  const at = reader.u32();
  if (reader.oneOf(OUTCOMES) === "beyond")
    return { at, outcome: { floor: readStamp(reader), highest: readStamp(reader) } };
  const { code, message } = failureCodec.read(new Reader(reader.bytes()));
  return { at, outcome: new RingletError(code, message) };
}

/** What became of each of a batch's writes, by its place. It is `undefined` for one that is no exception. */
export function outcomesOf(all: readonly Exception[], count: number): readonly (Exception["outcome"] | undefined)[] {
  const outcomes = new Array<Exception["outcome"] | undefined>(count).fill(undefined);
  for (const { at, outcome } of all) if (at < count) outcomes[at] = outcome;
  return outcomes;
}
