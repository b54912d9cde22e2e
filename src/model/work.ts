// Unfinished work lives inside a strong record, since only a record stays whole under a takeover, a repair or a move.

import { Reader, Writer } from "../base/bytes.js";
import { checkPosition, type Position } from "../ring/position.js";
import { type PendingChanges, readPending, writePending } from "./changes.js";
import { type Content, readContent, writeContent } from "./content.js";
import { readStamp, type Stamp, writeStamp } from "./stamp.js";

/** One attempt of a transaction. */
export interface Attempt {
  /** Its id, and the stamp of its commit. */
  readonly stamp: Stamp;
  /** The stamp time of the transaction's first attempt. Of two that want one item, the lower wins. */
  readonly age: number;
  /** The record that will hold its decision. */
  readonly decider: Position;
}

/** An attempt's hold on an item, which keeps other writers out. */
export interface Intent extends Attempt {
  /** What the item becomes if the attempt commits. Absent if it was only read or checked. */
  readonly write: { readonly version: number; readonly content: Content } | undefined;
}

/** Says that an attempt has committed. It is forgotten once every intent of the attempt is resolved. */
export interface Decision {
  readonly stamp: Stamp;
  /** The highest generation that an intent was committed under. */
  readonly generation: number;
  /** The positions of the intents. A record may hold hundreds of decisions, so they stay as `packPositions` left them. */
  readonly positions: Buffer;
}

export interface Work {
  /** The wall time before which none of it needs doing, or 0. */
  readonly dueAt: number;
  readonly intent: Intent | undefined;
  readonly decisions: readonly Decision[];
  readonly changes?: PendingChanges | undefined;
}

export const NO_WORK: Work = { dueAt: 0, intent: undefined, decisions: [], changes: undefined };

const FLAG = [false, true];

export function isFinished({ dueAt, intent, decisions, changes }: Work): boolean {
  return dueAt === 0 && !intent && decisions.length === 0 && !changes;
}

export function isSameAttempt(a: { readonly stamp: Stamp }, b: { readonly stamp: Stamp }): boolean {
  return a.stamp.time === b.stamp.time && a.stamp.origin === b.stamp.origin;
}

export function writeAttempt(writer: Writer, { stamp, age, decider }: Attempt): Writer {
  return writeStamp(writer, stamp).f64(age).latin1(decider);
}

export function readAttempt(reader: Reader): Attempt {
  return { stamp: readStamp(reader), age: reader.whole(), decider: checkPosition(reader.latin1()) };
}

/** `dueAt` comes first, where `dueTimeOf` finds it. Any changes take up the rest. */
export function writeWork(writer: Writer, { dueAt, intent, decisions, changes }: Work): void {
  writer.f64(dueAt).u8(intent ? 1 : 0);
  if (intent) writeAttempt(writer, intent).u8(intent.write ? 1 : 0);
  if (intent?.write) writeContent(writer.f64(intent.write.version), intent.write.content);
  writer.list(decisions, writeDecision);
  if (changes) writePending(writer, changes);
}

export function readWork(reader: Reader): Work {
  const dueAt = reader.whole();
  const intent = reader.oneOf(FLAG) ? readIntent(reader) : undefined;
  const decisions = reader.list(readDecision);
  return { dueAt, intent, decisions, changes: reader.remaining > 0 ? readPending(reader) : undefined };
}

function readIntent(reader: Reader): Intent {
  const { stamp, age, decider } = readAttempt(reader);
  const write = reader.oneOf(FLAG) ? { version: reader.whole(), content: readContent(reader) } : undefined;
  return { stamp, age, decider, write };
}

function writeDecision(writer: Writer, { stamp, generation, positions }: Decision): void {
  writeStamp(writer, stamp).u32(generation).bytes(positions);
}

function readDecision(reader: Reader): Decision {
  return { stamp: readStamp(reader), generation: reader.u32(), positions: reader.bytes() };
}

export function packPositions(positions: readonly Position[]): Buffer {
  const writer = new Writer(positions.reduce((bytes, { length }) => bytes + 2 + length, 4));
  return writer.list(positions, (_, position) => writer.latin1(position)).finish();
}

export function unpackPositions(bytes: Buffer): Position[] {
  return new Reader(bytes).list((reader) => checkPosition(reader.latin1()));
}
