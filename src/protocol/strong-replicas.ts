import { checkRecord, type RecordBytes } from "../model/record.js";
import { type Ballot, readBallot, writeBallot } from "../model/strong-record.js";
import type { Call } from "../transport/call.js";
import { type Routed, toReplica } from "./replicas.js";

const STEPS = ["claim", "confirm", "learn", "store"] as const;

/** What an owner asks of a replica, under its ballot. */
export interface Fenced extends Routed {
  readonly step: (typeof STEPS)[number];
  readonly ballot: Ballot;
  /** For `learn`: the digest of the owner's copy. */
  readonly digest: number;
  /** For `store`. */
  readonly record: RecordBytes | undefined;
}

export interface FencedReply {
  /** The counter of the promise that outranks the ballot, or 0 if the step was taken. */
  readonly outrankedBy: number;
  /** The replica's wall time. */
  readonly now: number;
  /** For `learn`: whether its copy is the owner's, and if not, what it holds. */
  readonly agrees: boolean;
  readonly record: RecordBytes | undefined;
}

export const fencedCall: Call<Fenced, FencedReply> = {
  code: 24,
  name: "fenced",
  bytesOf: ({ record }) => record?.length ?? 0,
  ...toReplica,
  request: {
    write(writer, { position, step, ballot, digest, record }) {
      writeBallot(writer.latin1(position).u8(STEPS.indexOf(step)), ballot).f64(digest);
      if (record) writer.rest(record);
    },
    read(reader) {
      const [position, step, ballot, digest] = [reader.latin1(), reader.oneOf(STEPS), readBallot(reader), reader.f64()];
      const record = step === "store" ? checkRecord(reader.rest()) : undefined;
      return { position, generation: ballot.generation, step, ballot, digest, record };
    },
  },
  reply: {
    write(writer, { outrankedBy, now, agrees, record }) {
      writer.f64(outrankedBy).f64(now).u8(Number(agrees));
      if (record) writer.rest(record);
    },
    read: (reader) => ({
      outrankedBy: reader.whole(),
      now: reader.f64(),
      agrees: reader.u8() === 1,
      record: reader.remaining > 0 ? checkRecord(reader.rest()) : undefined,
    }),
  },
};
