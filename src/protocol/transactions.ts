// The calls of a transaction that go to an item's owner. `decisions.ts` has those that go to its decision's.
import type { Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { MAX_WRITES_PER_ITEM } from "../base/limits.js";
import { SLOW_MS } from "../base/timings.js";
import type { Command } from "../model/command.js";
import { readCommand, writeCommand } from "../model/command-format.js";
import { readContent, writeContent } from "../model/content.js";
import { readStamp, type Stamp, writeStamp } from "../model/stamp.js";
import { readResult, writeResult } from "../model/strong-record.js";
import { type Attempt, readAttempt, writeAttempt } from "../model/work.js";
import { checkPosition } from "../ring/position.js";
import type { Call } from "../transport/call.js";
import { type Addressed, OWNER_TRIPS } from "./items.js";
import type { Answer, StrongReading } from "./strong-items.js";

const FLAG = [false, true];

export const TO_OWNER = { audience: "client", slowMs: SLOW_MS.item, onwardTrips: OWNER_TRIPS } as const;

export interface Look extends StrongReading {
  /** While the key is absent, this rises with every change of it. Its version cannot show that it came and went. */
  readonly counter: number;
}

/** A read that can tell whether the item has changed since another. Without `withValue` its content is a tombstone. */
export const lookCall: Call<Addressed & { readonly withValue: boolean }, Look> = {
  ...TO_OWNER,
  code: 201,
  name: "transaction-read",
  onlyReads: true,
  request: {
    write: (writer, { position, hops, withValue }) => writer.latin1(position).u8(hops).u8(Number(withValue)),
    read: (reader) => ({ position: checkPosition(reader.latin1()), hops: reader.u8(), withValue: reader.oneOf(FLAG) }),
  },
  reply: {
    write: (writer, { version, counter, content }) => writeContent(writer.f64(version).f64(counter), content),
    read: (reader) => ({ version: reader.whole(), counter: reader.whole(), content: readContent(reader) }),
  },
};

export interface PrepareRequest extends Addressed {
  readonly attempt: Attempt;
  /** See `CommandRequest`. */
  readonly settledThrough: number;
  /** The version that the transaction has read, or `ANY_VERSION`. */
  readonly readVersion: number;
  /** Run in order. With none the item is only held, and a later prepare of the same attempt may bring some. */
  readonly commands: readonly Command[];
  /** Whether the reply includes the item as it is. */
  readonly returnsItem: boolean;
}

/** The attempt holds the item, even if one of its commands failed. */
export interface Prepared {
  readonly outcome: "prepared";
  readonly generation: number;
  /** One for each command, up to the first that failed. Only the last may have a value. */
  readonly answers: readonly Answer[];
  readonly item: StrongReading | undefined;
}

/** The attempt cannot have the item. The next one needs a stamp above `through`. */
export interface Conflict {
  readonly outcome: "conflict";
  readonly through: number;
}

export const prepareCall: Call<PrepareRequest, Prepared | Conflict> = {
  ...TO_OWNER,
  code: 202,
  name: "transaction-prepare",
  request: {
    write(writer, { position, hops, attempt, settledThrough, readVersion, returnsItem, commands }) {
      writeAttempt(writer.latin1(position).u8(hops), attempt).f64(settledThrough);
      writer.f64(readVersion + 1).u8(Number(returnsItem));
      writer.list(commands, writeCommand);
    },
    read: (reader) => ({
      position: checkPosition(reader.latin1()),
      hops: reader.u8(),
      attempt: readAttempt(reader),
      settledThrough: reader.whole(),
      readVersion: reader.whole() - 1,
      returnsItem: reader.oneOf(FLAG),
      commands: readCommands(reader),
    }),
  },
  reply: {
    write(writer, reply) {
      if (reply.outcome === "conflict") return void writer.u8(0).f64(reply.through);
      const { generation, answers, item } = reply;
      writer.u8(1).u32(generation).list(answers, writeAnswer);
      if (item) writeContent(writer.f64(item.version), item.content);
    },
    read(reader) {
      if (!reader.oneOf(FLAG)) return { outcome: "conflict", through: reader.whole() };
      const [generation, answers] = [reader.u32(), reader.list(readAnswer)];
      const item = reader.remaining > 0 ? { version: reader.whole(), content: readContent(reader) } : undefined;
      return { outcome: "prepared", generation, answers, item };
    },
  },
};

/** Any step after a prepare. */
export interface LaterStep extends Addressed {
  readonly stamp: Stamp;
  /** The highest that the attempt's replies have named. The owner stores that epoch before it takes the step. */
  readonly generation: number;
}

export interface Resolved {
  readonly generation: number;
  /** Whether the intent was there until now. */
  readonly wasHeld: boolean;
}

/** Drops the intent of an attempt that can never commit. */
export const releaseCall: Call<LaterStep, Resolved> = {
  ...TO_OWNER,
  code: 203,
  name: "transaction-release",
  request: { write: writeLaterStep, read: readLaterStep },
  reply: {
    write: (writer, { generation, wasHeld }) => writer.u32(generation).u8(Number(wasHeld)),
    read: (reader) => ({ generation: reader.u32(), wasHeld: reader.oneOf(FLAG) }),
  },
};

/** Turns the intent of an attempt that has committed into the item. */
export const resolveCall: Call<LaterStep, Resolved> = {
  ...releaseCall,
  code: 204,
  name: "transaction-resolve",
  audience: "member",
};

export function writeLaterStep(writer: Writer, { position, hops, stamp, generation }: LaterStep): Writer {
  return writeStamp(writer.latin1(position).u8(hops), stamp).u32(generation);
}

export function readLaterStep(reader: Reader): LaterStep {
  return {
    position: checkPosition(reader.latin1()),
    hops: reader.u8(),
    stamp: readStamp(reader),
    generation: reader.u32(),
  };
}

function readCommands(reader: Reader): Command[] {
  const length = reader.u32();
  if (length > MAX_WRITES_PER_ITEM) throw new RingletError("too-large", "A prepare has too many commands");
  const commands: Command[] = [];
  while (commands.length < length) commands.push(readCommand(reader));
  return commands;
}

function writeAnswer(writer: Writer, answer: Answer): void {
  writeResult(writer, answer).u8(answer.value ? 1 : 0);
  if (answer.value) writer.bytes(answer.value);
}

function readAnswer(reader: Reader): Answer {
  const result = readResult(reader);
  return reader.oneOf(FLAG) ? { ...result, value: reader.bytes() } : result;
}
