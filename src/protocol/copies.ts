import { Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { SLOW_MS } from "../base/timings.js";
import type { RecordBytes } from "../model/record.js";
import { checkPosition, type Position } from "../ring/position.js";
import { BYTES_PER_CALL } from "../transport/admission-control.js";
import type { Call } from "../transport/call.js";
import { FULL_CLIENT_BATCH } from "../transport/link.js";

/** What an origin asks of one replica, for all the reads in a frame. */
export interface CopiesRequest {
  /** Of the map that routed them. One epoch fixes every generation and every table's `r`, so those are not sent. */
  readonly epoch: number;
  /** Positions whose records the replica should send. */
  readonly wanted: readonly Position[];
  /** Positions for which a digest is enough, as another replica sends the record. */
  readonly checked: readonly Position[];
}

/** The store may reuse a record's memory at its next read, so the replica encodes as it goes, with `writeCopy`. */
export const copiesCall: Call<CopiesRequest, Buffer> = {
  code: 9,
  name: "copies",
  onlyReads: true,
  audience: "client",
  slowMs: SLOW_MS.replica,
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
  reply: { write: (writer, bytes) => writer.lasting(bytes), read: (reader) => reader.rest() },
};

/** As `copies`, but the replica includes the writes that it has yet to sync, and so answers only once it has. */
export const settledCopiesCall: Call<CopiesRequest, Buffer> = { ...copiesCall, code: 11, name: "settled-copies" };

/** In place of a digest: the read needs a coordinator. */
export const DECLINED = -1;
/** Bounds a reply at about 512 KiB. Larger records go through coordinators, where admission control weighs each one. */
export const MAX_DIRECT_RECORD_BYTES = 4096;

export interface Copies {
  /** The replica's wall time, by which expiry is judged. */
  readonly now: number;
  /** For the wanted positions and then the checked ones. Those past its end are declined. */
  readonly digests: readonly number[];
  /** In the same order as the digests. */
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
