// The calls by which a peer looks up many keys of a quorum table at once.
import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { MAX_PAGE_BYTES } from "../base/limits.js";
import { SLOW_MS } from "../base/timings.js";
import { bytesSchema, whole } from "../ring/map-schema.js";
import { checkPosition, type Position } from "../ring/position.js";
import { type Call, type Codec, pack, unpack } from "../transport/call.js";
import { toReplica } from "./replicas.js";

export const MAX_LOOKUPS = 4096;

/** Whether an item meets the filter, and stands in the stretch of the walk between `from` and `next`. */
const questionSchema = v.object({
  table: whole,
  filter: bytesSchema,
  index: whole,
  fixed: whole,
  bound: v.optional(bytesSchema),
  reverse: v.boolean(),
  isExact: v.boolean(),
  from: v.optional(bytesSchema),
  next: v.optional(bytesSchema),
});

export type Question = v.InferOutput<typeof questionSchema>;

export interface Lookups {
  /** Of the map that chose the replicas. */
  readonly epoch: number;
  /** The keys for which this replica answers. */
  readonly wanted: readonly Position[];
  /** Those for which a digest is enough, as another replica answers. */
  readonly checked: readonly Position[];
  /** A key's digest is then the fingerprint of its Merkle leaf, so a checked key takes no lookup. */
  readonly byLeaves: boolean;
}

export interface VerdictsRequest extends Lookups {
  readonly question: Question;
}

export interface Answers<Answer> {
  /** For the wanted keys and then the checked ones. `DECLINED` for one that needs a read, as are those past its end. */
  readonly digests: readonly number[];
  /** For the wanted keys. */
  readonly answers: readonly Answer[];
}

const lookups: Codec<Lookups> = {
  write: (writer, { epoch, byLeaves, wanted, checked }) =>
    writePositions(writePositions(writer.u32(epoch).u8(Number(byLeaves)), wanted), checked),
  read: (reader) => ({
    epoch: reader.u32(),
    byLeaves: reader.u8() === 1,
    wanted: readPositions(reader),
    checked: readPositions(reader),
  }),
};

const common = { onlyReads: true, ...toReplica, slowMs: SLOW_MS.replicaSearch, bytesOf: () => MAX_PAGE_BYTES } as const;

export const verdictsCall: Call<VerdictsRequest, Answers<boolean>> = {
  code: 35,
  name: "verdicts",
  ...common,
  request: {
    write: (writer, request) => lookups.write(writer.bytes(pack(request.question)), request),
    read: (reader) => ({ question: unpack(questionSchema, reader.bytes()), ...lookups.read(reader) }),
  },
  reply: answersOf({ write: (writer, counts) => writer.u8(Number(counts)), read: (reader) => reader.u8() === 1 }),
};

/** An answer is the key's record, which is empty if there is none. */
export const recordsCall: Call<Lookups, Answers<Buffer>> = {
  code: 38,
  name: "records",
  ...common,
  request: lookups,
  reply: answersOf({ write: (writer, record) => writer.bytes(record), read: (reader) => reader.bytes() }),
};

function answersOf<Answer>({ write, read }: Codec<Answer>): Codec<Answers<Answer>> {
  return {
    write(writer, { digests, answers }) {
      writer.u32(digests.length);
      for (const digest of digests) writer.f64(digest);
      writer.list(answers, write);
    },
    read: (reader) => ({ digests: reader.list(() => reader.f64()), answers: reader.list(read) }),
  };
}

function writePositions(writer: Writer, positions: readonly Position[]): Writer {
  writer.u32(positions.length);
  for (const position of positions) writer.latin1(position);
  return writer;
}

function readPositions(reader: Reader): Position[] {
  const positions = reader.list(() => checkPosition(reader.latin1()));
  if (positions.length > MAX_LOOKUPS)
    throw new RingletError("too-large", `One call looks up ${MAX_LOOKUPS} keys at most`);
  return positions;
}
