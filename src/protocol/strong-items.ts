import type { Reader, Writer } from "../base/bytes.js";
import { invariant } from "../base/errors.js";
import { SLOW_MS } from "../base/timings.js";
import { type Command, commandOf, isBasic, storing, unboundedIncrement } from "../model/command.js";
import { readCommand, writeCommand } from "../model/command-format.js";
import { type Content, readContent, TOMBSTONE, writeContent } from "../model/content.js";
import { readStamp, type Stamp, writeStamp } from "../model/stamp.js";
import { type Result, readResult, writeResult } from "../model/strong-record.js";
import { checkPosition } from "../ring/position.js";
import type { Call } from "../transport/call.js";
import { type Addressed, OWNER_TRIPS } from "./items.js";

export interface StrongReading {
  readonly version: number;
  readonly content: Content;
}

export interface CommandRequest extends Addressed {
  /** The operation's identity, the same in every attempt. */
  readonly stamp: Stamp;
  /** The origin no longer waits for any of its operations at or below this time. */
  readonly settledThrough: number;
  /** The hash of an idempotency key, which is then the identity in place of the stamp. Otherwise 0. */
  readonly idempotency: number;
  /** That key is an invocation id. Every write of its caller has one, so a busy item forgets it early and refuses none. */
  readonly isInvocation?: boolean | undefined;
  /** An earlier attempt at that invocation may have run, under another stamp whose time is at least this. */
  readonly retrySince?: number | undefined;
  readonly command: Command;
}

export interface Answer extends Result {
  /** The JSON that the command asked for: see `returnedBy`. A retry lacks it if the record has had no room to keep it. */
  readonly value?: Buffer | undefined;
}

/** The owner cannot tell whether it has run this operation before. It has not run it now. */
export interface Forgotten {
  readonly outcome: "forgotten";
  readonly through: number;
}

/** As `through`, it says that a new stamp would not help. */
export const EVERY_STAMP: number = Number.MAX_SAFE_INTEGER;

export type CommandReply = Answer | Forgotten;

export const strongGetCall: Call<Addressed, StrongReading> = {
  code: 4,
  name: "strong-get",
  onlyReads: true,
  audience: "client",
  slowMs: SLOW_MS.item,
  onwardTrips: OWNER_TRIPS,
  request: {
    write: (writer, { position, hops }) => writer.latin1(position).u8(hops),
    read: (reader) => ({ position: checkPosition(reader.latin1()), hops: reader.u8() }),
  },
  reply: {
    write: (writer, { version, content }) => writeContent(writer.f64(version), content),
    read: (reader) => ({ version: reader.whole(), content: readContent(reader) }),
  },
};

export const commandCall: Call<CommandRequest, CommandReply> = {
  code: 12,
  name: "strong-command",
  audience: "client",
  slowMs: SLOW_MS.item,
  onwardTrips: OWNER_TRIPS,
  storedNothing: ({ outcome }) => outcome === "forgotten",
  request: {
    write(writer, request) {
      writeCommand(writeIdentity(writer, request), request.command);
      if (request.retrySince === undefined) writer.u8(request.isInvocation ? 1 : 0);
      else writer.u8(2).f64(request.retrySince);
    },
    read(reader) {
      const request: { -readonly [Name in keyof CommandRequest]: CommandRequest[Name] } = readRequest(
        reader,
        readCommand,
      );
      const form = reader.u8();
      if (form > 0) request.isInvocation = true;
      if (form === 2) request.retrySince = reader.whole();
      return request;
    },
  },
  reply: {
    write(writer, reply) {
      if (reply.outcome === "forgotten") writer.u8(1).f64(reply.through);
      else if (reply.value) writeResult(writer.u8(2), reply).rest(reply.value);
      else writeResult(writer.u8(0), reply);
    },
    read(reader) {
      const form = reader.u8();
      if (form === 1) return { outcome: "forgotten", through: reader.whole() };
      const result: Result & { value?: Buffer } = readResult(reader);
      if (form === 2) result.value = reader.rest();
      return result;
    },
  },
};

/** The call of release 0.1.0. It carries every command that `isBasic`, so those work throughout an upgrade. */
export const changeItemCall: Call<CommandRequest, CommandReply> = {
  ...commandCall,
  code: 5,
  name: "strong-change",
  request: {
    write: (writer, request) => writeBasic(writeIdentity(writer, request), request.command),
    read: (reader) => readRequest(reader, readBasic),
  },
};

function writeIdentity(writer: Writer, { position, hops, stamp, settledThrough, idempotency }: CommandRequest): Writer {
  return writeStamp(writer.latin1(position).u8(hops), stamp).f64(settledThrough).f64(idempotency);
}

function readRequest(reader: Reader, read: (reader: Reader) => Command): CommandRequest {
  return {
    position: checkPosition(reader.latin1()),
    hops: reader.u8(),
    stamp: readStamp(reader),
    settledThrough: reader.whole(),
    idempotency: reader.whole(),
    command: read(reader),
  };
}

function writeBasic(writer: Writer, command: Command): void {
  invariant(isBasic(command), "a command that release 0.1.0 can run");
  const { expected, ttlMs, change } = command;
  writer.f64(expected + 1).f64(ttlMs + 1);
  if (change.kind === "increment") writer.u8(1).f64(change.by);
  else writeContent(writer.u8(0), change.kind === "put" ? change.content : TOMBSTONE);
}

function readBasic(reader: Reader): Command {
  const rest = { expected: reader.whole() - 1, ttlMs: reader.whole() - 1 };
  return commandOf(reader.u8() === 1 ? unboundedIncrement(reader.f64()) : storing(readContent(reader)), rest);
}
