import type { Reader, Writer } from "../base/bytes.js";
import type { PeerId } from "../ring/cluster-map.js";
import { type Content, NEVER, TOMBSTONE } from "./content.js";
import type { Delta } from "./delta.js";
import type { Work } from "./work.js";

/** A Paxos ballot: the right to order a range's writes. A later generation outranks every ballot of an earlier one. */
export interface Ballot {
  readonly generation: number;
  readonly counter: number;
  readonly peer: PeerId;
}

export const NO_BALLOT: Ballot = { generation: 0, counter: 0, peer: "" };

/** Stored as an index here. Release 0.1.0 knows the first four, which are all that its commands can have. */
export const OUTCOMES = [
  "done",
  "condition-failed", // The version was not the one expected.
  "not-an-integer",
  "overflow",
  "unmet", // The document did not meet the condition.
  "not-found",
  "out-of-bounds",
  "not-a-document",
  "bad-path",
  "wrong-type",
  "too-large",
  "missing-operand",
  "too-deep",
  "bad-field",
] as const;

export type Outcome = (typeof OUTCOMES)[number];

/** What a delete found. An owner of release 0.1.0 does not say, and gives 0. */
export const DELETED = { item: 1, nothing: 2 } as const;

/** An operation's outcome. A failure is remembered too, or a late retry could succeed after the caller saw it fail. */
export interface Result {
  readonly outcome: Outcome;
  readonly version: number;
  /** The number that an increment left, one of `DELETED`, the index of a patch's failed edit or broken rule, or a size. */
  readonly number: number;
  readonly expiresAt: number;
}

/** A result kept in the key's record, so that a retry gets the same answer and is not applied twice. */
export interface Receipt extends Result {
  /** The origin's id, or the hash of an idempotency key. */
  readonly caller: number;
  /** The time of the operation's stamp. */
  readonly time: number;
  /** The caller was waiting for nothing at or below this time, so older receipts of its own could go. */
  readonly settledThrough: number;
  /** With an idempotency key, a hash of what was asked. Otherwise 0. */
  readonly request: number;
  readonly keepUntil: number;
  /** The value that the command returned, against that of the next receipt with one, or else the key's content. */
  readonly returned?: Delta | undefined;
}

/** The `request` of a receipt that an invocation id names. No fingerprint is this high. */
export const INVOCATION = 2 ** 33;

/** The most that `writeReceipt` writes, which leaves out `returned`. */
export const RECEIPT_BYTES = 65;
/**
 * In place of an outcome, it begins the receipt of an invocation that plainly succeeded: its caller, time and `keepUntil`.
 * Each write of an item rewrites dozens of those. Only feature level 2 has invocations.
 */
const SHORT_FORM = 0xff;
const SHORT_BYTES = 25;

/** The value of one key's CASPaxos register. An owner that proposes it again under a new ballot changes only `time`. */
export interface KeyState {
  /** Rises with every record of the key. It is set above the range's mark, so a purge under way cannot erase it. */
  readonly time: number;
  /** The `time` of the last write, as clients see it. 0 while the key is absent. */
  readonly version: number;
  /** The highest stamp time whose receipt has been dropped. */
  readonly forgotten: number;
  readonly content: Content;
  readonly receipts: readonly Receipt[];
  /** Absent when nothing is left to do. */
  readonly work?: Work | undefined;
}

/** Copies merge by the highest ballot, then the highest sequence. */
export interface StrongRecord {
  readonly ballot: Ballot;
  readonly sequence: number;
  readonly state: KeyState;
}

/** A purge erases receipts with their record, so an absent key has forgotten everything up to the purge's time. */
export function absentState(purgedThrough: number): KeyState {
  return { time: 0, version: 0, forgotten: purgedThrough, content: TOMBSTONE, receipts: [], work: undefined };
}

export function compareBallots(a: Ballot, b: Ballot): number {
  return a.generation - b.generation || a.counter - b.counter || (a.peer === b.peer ? 0 : a.peer < b.peer ? -1 : 1);
}

export function writeBallot(writer: Writer, { generation, counter, peer }: Ballot): Writer {
  return writer.u32(generation).f64(counter).latin1(peer);
}

export function readBallot(reader: Reader): Ballot {
  return { generation: reader.u32(), counter: reader.whole(), peer: reader.latin1() };
}

export function writeResult(writer: Writer, { outcome, version, number, expiresAt }: Result): Writer {
  return writer.u8(OUTCOMES.indexOf(outcome)).f64(version).f64(number).f64(expiresAt);
}

export function readResult(reader: Reader): Result {
  return { outcome: reader.oneOf(OUTCOMES), version: reader.whole(), number: reader.f64(), expiresAt: reader.whole() };
}

/** Field by field, since a hot key copies hundreds of receipts in each round, and a spread is several times slower. */
export function withReturned(receipt: Receipt, returned: Delta | undefined): Receipt {
  const { outcome, version, number, expiresAt, caller, time, settledThrough, request, keepUntil } = receipt;
  return { outcome, version, number, expiresAt, caller, time, settledThrough, request, keepUntil, returned };
}

export function writeReceipt(writer: Writer, receipt: Receipt): void {
  const { caller, time, settledThrough, request, keepUntil } = receipt;
  const { outcome, version, number, expiresAt } = receipt;
  const isPlain = outcome === "done" && version === time && number === 0 && expiresAt === NEVER && settledThrough === 0;
  if (request === INVOCATION && isPlain) writer.u8(SHORT_FORM).f64(caller).f64(time).f64(keepUntil);
  else writeResult(writer, receipt).f64(caller).f64(time).f64(settledThrough).f64(request).f64(keepUntil);
}

export function skipReceipt(reader: Reader): void {
  reader.skip(reader.buffer[reader.offset] === SHORT_FORM ? SHORT_BYTES : RECEIPT_BYTES);
}

export function readReceipt(reader: Reader): Receipt {
  if (reader.buffer[reader.offset] === SHORT_FORM) {
    reader.skip(1);
    const [caller, time, keepUntil] = [reader.whole(), reader.whole(), reader.whole()];
    return {
      outcome: "done",
      version: time,
      number: 0,
      expiresAt: NEVER,
      caller,
      time,
      settledThrough: 0,
      request: INVOCATION,
      keepUntil,
      returned: undefined,
    };
  }
  const { outcome, version, number, expiresAt } = readResult(reader);
  return {
    outcome,
    version,
    number,
    expiresAt,
    caller: reader.whole(),
    time: reader.whole(),
    settledThrough: reader.whole(),
    request: reader.whole(),
    keepUntil: reader.whole(),
    returned: undefined,
  };
}
