import type { Reader, Writer } from "../base/bytes.js";
import { compareStamps, laterStamp, NO_STAMP, readStamp, type Stamp, writeStamp } from "./stamp.js";

/** One `after` write, as numbered by the coordinator that took it. */
export interface Dot {
  readonly actor: number;
  readonly counter: number;
}

/** `time` is the highest stamp time of the writes that the entry covers. A floor above it makes the entry redundant. */
export interface Entry extends Dot {
  readonly time: number;
}

/** A causal context: the writes to one key that a reader or a replica has seen. */
export interface Context {
  /** The latest overwrite seen. It stands for itself and for every lower stamp. */
  readonly floor: Stamp;
  /** A version vector: each entry stands for all of its actor's dots up to its counter. */
  readonly vector: readonly Entry[];
  /** Single dots, which say nothing of the ones before them. */
  readonly dots: readonly Entry[];
}

const STAMP_BYTES = 2 * 8;
const ENTRY_BYTES = 3 * 8;

export const NO_ENTRIES: readonly Entry[] = [];
export const EMPTY_CONTEXT: Context = { floor: NO_STAMP, vector: NO_ENTRIES, dots: NO_ENTRIES };

/** An overwrite has no dot, so only the floor can cover it. */
export function hasSeen(context: Context, stamp: Stamp, dot: Dot | undefined): boolean {
  if (compareStamps(stamp, context.floor) <= 0) return true;
  return dot !== undefined && (inVector(context.vector, dot) || context.dots.some((seen) => isSameDot(seen, dot)));
}

export function entryOf({ actor, counter }: Dot, time: number): Entry {
  return { actor, counter, time };
}

export function isSameDot(a: Dot | undefined, b: Dot | undefined): boolean {
  return a?.actor === b?.actor && a?.counter === b?.counter;
}

/** The result is canonical: equal contexts have equal bytes. */
export function joinContexts(a: Context, b: Context): Context {
  const floor = laterStamp(a.floor, b.floor);
  const isAboveFloor = ({ time }: Entry): boolean => time >= floor.time;
  const vector = highestOf(a.vector, b.vector, isSameActor).filter(isAboveFloor);
  const dots = highestOf(a.dots, b.dots, isSameDot).filter((dot) => isAboveFloor(dot) && !inVector(vector, dot));
  return { floor, vector, dots };
}

/** If so, joining the two gives `whole`. It looks only at the floor and the vector of that, and so may miss a case. */
export function includesContext(whole: Context, { floor, vector, dots }: Context): boolean {
  if (compareStamps(whole.floor, floor) < 0) return false;
  for (const { actor, counter, time } of vector) {
    if (!whole.vector.some((own) => own.actor === actor && own.counter >= counter && own.time >= time)) return false;
  }
  for (const dot of dots) if (!inVector(whole.vector, dot)) return false;
  return true;
}

export function highestTimeIn({ floor, vector, dots }: Context): number {
  let highest = floor.time;
  for (const { time } of vector) highest = Math.max(highest, time);
  for (const { time } of dots) highest = Math.max(highest, time);
  return highest;
}

/** What `writeContext` writes. */
export function contextBytes({ vector, dots }: Context): number {
  return STAMP_BYTES + 2 * 4 + ENTRY_BYTES * (vector.length + dots.length);
}

export function skipContext(reader: Reader): void {
  reader.skip(STAMP_BYTES);
  reader.skip(ENTRY_BYTES * reader.u32());
  reader.skip(ENTRY_BYTES * reader.u32());
}

export function writeContext(writer: Writer, { floor, vector, dots }: Context): void {
  writeStamp(writer, floor).list(vector, writeEntry).list(dots, writeEntry);
}

export function readContext(reader: Reader): Context {
  return { floor: readStamp(reader), vector: reader.list(readEntry), dots: reader.list(readEntry) };
}

function inVector(vector: readonly Entry[], dot: Dot): boolean {
  return vector.some(({ actor, counter }) => actor === dot.actor && counter >= dot.counter);
}

function compareDots(a: Dot, b: Dot): number {
  return a.actor - b.actor || a.counter - b.counter;
}

function isSameActor(a: Dot, b: Dot): boolean {
  return a.actor === b.actor;
}

/** Sorts the entries of both, and folds each run of those that are `alike` into its highest counter and time. */
function highestOf(a: readonly Entry[], b: readonly Entry[], alike: (a: Entry, b: Entry) => boolean): readonly Entry[] {
  if (a.length + b.length < 2) return a.length > 0 ? a : b;
  const all = [...a, ...b];
  // They are mostly in order already, and even then `sort` is slow to start.
  if (all.some((entry, at) => at > 0 && compareDots(all[at - 1] as Entry, entry) > 0)) all.sort(compareDots);
  const folded: Entry[] = [];
  for (const entry of all) {
    const last = folded.at(-1);
    if (last && alike(last, entry)) folded[folded.length - 1] = entryOf(entry, Math.max(last.time, entry.time));
    else folded.push(entry);
  }
  return folded;
}

function writeEntry(writer: Writer, { actor, counter, time }: Entry): void {
  writer.f64(actor).f64(counter).f64(time);
}

function readEntry(reader: Reader): Entry {
  return { actor: reader.whole(), counter: reader.whole(), time: reader.whole() };
}
