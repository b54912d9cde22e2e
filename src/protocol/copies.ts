import { Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import type { RecordBytes } from "../model/record.js";
import { checkPosition, type Position } from "../ring/position.js";
import { BYTES_PER_CALL } from "../transport/admission-control.js";
import type { Call } from "../transport/call.js";
import { FULL_CLIENT_BATCH } from "../transport/link.js";
import { REPLICA_SLOW_MS } from "./replicas.js";

/** What an origin asks of one replica, for all the reads in a frame. */
export interface CopiesRequest {
  /** Of the map that routed them. It stands for each range's generation, and for each table's `r`. */
  readonly epoch: number;
  /** Of these, the record is wanted. */
  readonly wanted: readonly Position[];
  /** Of these, its digest is enough. */
  readonly checked: readonly Position[];
}

/** The reply stays bytes, for `writeCopy` and `readCopies`, since the store only lends each record. */
export const copiesCall: Call<CopiesRequest, Buffer> = {
  code: 9,
  name: "copies",
  onlyReads: true,
  audience: "client",
  slowMs: REPLICA_SLOW_MS,
  bytesOf: ({ wanted, checked }) => (wanted.length + checked.length) * BYTES_PER_CALL,
  request: {
    write(writer, { epoch, wanted, checked }) {
      writePositions(writer.u32(epoch), wanted);
      writePositions(writer, checked);
    },
    read(reader) {
      const epoch = reader.u32();
      const wanted = readPositions(reader, FULL_CLIENT_BATCH);
      return { epoch, wanted, checked: readPositions(reader, FULL_CLIENT_BATCH - wanted.length) };
    },
  },
  reply: { write: (writer, bytes) => writer.rest(bytes), read: (reader) => reader.rest() },
};

/** In place of a digest: the read needs a coordinator. */
export const DECLINED = -1;
/** Larger records go through coordinators, whose replies admission control weighs one by one. So a reply has about 512 KiB at most. */
export const MAX_DIRECT_RECORD_BYTES = 4096;

export interface Copies {
  /** The replica's wall time, by which expiry is judged. */
  readonly now: number;
  /** For the wanted positions and then the checked ones. Those past its end are declined. */
  readonly digests: readonly number[];
  /** Beside the digests. */
  readonly records: readonly (RecordBytes | undefined)[];
}

export function startCopies(now: number, expectedBytes?: number): Writer {
  return new Writer(expectedBytes).f64(now);
}

export function writeCopy(copies: Writer, digest: number, record: RecordBytes | undefined): void {
  copies.f64(digest);
  if (record) copies.bytes(record);
  else copies.u32(0);
}

export function readCopies(bytes: Buffer): Copies {
  const reader = new Reader(bytes);
  const now = reader.f64();
  const digests: number[] = [];
  const records: (RecordBytes | undefined)[] = [];
  while (reader.remaining > 0) {
    digests.push(reader.f64());
    const record = reader.bytes();
    records.push(record.length > 0 ? record : undefined);
  }
  return { now, digests, records };
}

function writePositions(writer: Writer, positions: readonly Position[]): void {
  writer.u32(positions.length);
  for (const position of positions) writer.latin1(position);
}

function readPositions(reader: Reader, most: number): Position[] {
  const count = reader.u32();
  if (count > most) throw new RingletError("too-large", `One call reads ${FULL_CLIENT_BATCH} keys at most`);
  const positions: Position[] = [];
  while (positions.length < count) positions.push(checkPosition(reader.latin1()));
  return positions;
}
