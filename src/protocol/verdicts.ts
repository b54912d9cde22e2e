import * as v from "valibot";
import type { Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { MAX_PAGE_BYTES } from "../base/limits.js";
import { SLOW_MS } from "../base/timings.js";
import { bytesSchema, whole } from "../ring/map-schema.js";
import { checkPosition, type Position } from "../ring/position.js";
import { type Call, pack, unpack } from "../transport/call.js";
import { toReplica } from "./replicas.js";

export const MAX_VERDICTS = 4096;

/** Whether an item meets the filter, and stands in the stretch of the walk between `from` and `next`. */
const questionSchema = v.object({
  table: whole,
  /** Of the map that chose the replicas. */
  epoch: whole,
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

export interface VerdictsRequest {
  readonly question: Question;
  /** The items for which this replica answers the question. */
  readonly judged: readonly Position[];
  /** Those for which a digest is enough, as another replica answers. */
  readonly checked: readonly Position[];
}

export interface Verdicts {
  /** For the judged items and then the checked ones. `DECLINED` for one that needs a read, as are those past its end. */
  readonly digests: readonly number[];
  /** For the judged items. */
  readonly counts: readonly boolean[];
}

export const verdictsCall: Call<VerdictsRequest, Verdicts> = {
  code: 35,
  name: "verdicts",
  onlyReads: true,
  ...toReplica,
  slowMs: SLOW_MS.replicaSearch,
  bytesOf: () => MAX_PAGE_BYTES,
  request: {
    write: (writer, { question, judged, checked }) =>
      writePositions(writePositions(writer.bytes(pack(question)), judged), checked),
    read: (reader) => ({
      question: unpack(questionSchema, reader.bytes()),
      judged: readPositions(reader),
      checked: readPositions(reader),
    }),
  },
  reply: {
    write(writer, { digests, counts }) {
      writer.u32(digests.length);
      for (const digest of digests) writer.f64(digest);
      writer.u32(counts.length);
      for (const one of counts) writer.u8(Number(one));
    },
    read: (reader) => ({ digests: reader.list(() => reader.f64()), counts: reader.list(() => reader.u8() === 1) }),
  },
};

function writePositions(writer: Writer, positions: readonly Position[]): Writer {
  writer.u32(positions.length);
  for (const position of positions) writer.latin1(position);
  return writer;
}

function readPositions(reader: Reader): Position[] {
  const positions = reader.list(() => checkPosition(reader.latin1()));
  if (positions.length > MAX_VERDICTS)
    throw new RingletError("too-large", `One call judges ${MAX_VERDICTS} items at most`);
  return positions;
}
