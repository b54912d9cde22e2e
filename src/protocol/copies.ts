import { Reader, u32At, Writer } from "../base/bytes.js";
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
/** Of a direct write, or a record that a lookup sends. Larger ones go through coordinators, which weigh each one. */
export const MAX_DIRECT_RECORD_BYTES = 4096;
/** The same for a direct read. Beside the copying of a larger record, a coordinator costs little. */
export const MAX_COPY_BYTES = 16 * 1024;
/** A reply that has this much declines the rest of the records that are wanted. */
export const FULL_COPIES_BYTES = 512 * 1024;

const TIME_BYTES = 8;
const DIGEST_BYTES = 8;
const COPY_HEADER_BYTES = DIGEST_BYTES + 4;

export function startCopies(now: number, expectedBytes?: number): Writer {
  return new Writer(expectedBytes).f64(now);
}

export function writeCopy(copies: Writer, digest: number, record: RecordBytes | undefined): void {
  copies.f64(digest);
  if (record) copies.bytes(record);
  else copies.u32(0);
}

/** A replica's reply, read where it lies: a copy for each wanted position, and then for each checked one. */
export class Copies {
  /** The replica's wall time, by which expiry is judged. */
  readonly now: number;
  /** Where the record of the copy that was read last begins and ends. They are equal if it has none. */
  start = 0;
  end = 0;
  private readonly copies: Reader;
  private readonly record: Reader;

  /** A reply that is malformed declines everything. */
  constructor(bytes: Buffer) {
    this.copies = new Reader(bytes, 0, isWhole(bytes) ? bytes.length : 0);
    this.record = new Reader(bytes);
    this.now = this.copies.remaining > 0 ? this.copies.f64() : 0;
  }

  /** The next copy's digest. Those past the end are declined. */
  next(): number {
    const { copies } = this;
    if (copies.remaining === 0) return DECLINED;
    const digest = copies.f64();
    this.start = copies.skip(copies.u32());
    this.end = copies.offset;
    return digest;
  }

  /** The reader is valid until the next call. */
  recordAt(start: number, end: number): Reader {
    this.record.offset = start;
    this.record.end = end;
    return this.record;
  }
}

function isWhole(bytes: Buffer): boolean {
  let at = TIME_BYTES;
  while (at + COPY_HEADER_BYTES <= bytes.length) at += COPY_HEADER_BYTES + u32At(bytes, at + DIGEST_BYTES);
  return at === bytes.length;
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
