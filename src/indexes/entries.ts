// The entries that `apply` writes beside an item. All of them lie above every table.
import { type Content, NEVER, NO_VALUE } from "../model/content.js";
import type { Document } from "../model/document.js";
import { type FieldReader, fieldReader } from "../model/fields.js";
import { columnsOf, isExactTerm } from "../model/index-terms.js";
import { type Indexed, indexedBy } from "../model/indexed-values.js";
import { leftOutSpan, localPrefix } from "../model/key-space.js";
import { OVERWRITE } from "../model/quorum-formats.js";
import { contentsOf, digestOf, encodeOverwrite, type RecordBytes } from "../model/record.js";
import { hasIntent, isStrong } from "../model/strong-format.js";
import type { Index } from "../ring/cluster-map.js";
import { type Position, TABLE_ID_BYTES } from "../ring/position.js";
import type { Derived, OnAppend } from "../storage/records.js";
import { itemTime, type Note } from "./noted.js";

const MARKER = encodeOverwrite({ time: 1, origin: 0 }, NO_VALUE);
/** Marks a _sure_ entry of a local index: its item has this term and no other, one version, and no expiry. */
const SURE_MARKER = encodeOverwrite({ time: 1, origin: 0 }, { ...NO_VALUE, bytes: Buffer.of(1) });
const NOT_INDEXED: Indexed = { terms: [], isLeftOut: false };
/** Leaves room for the ids of a long note's parts. */
const ID_STRIDE = 2 ** 20;

export function isSure(marker: RecordBytes): boolean {
  return marker.length === SURE_MARKER.length;
}

const readers = new WeakMap<Index | readonly Index[], FieldReader>();

/** For the fields of one index, or of several. */
function readerFor(indexes: Index | readonly Index[]): FieldReader {
  let reader = readers.get(indexes);
  if (reader) return reader;
  reader = fieldReader([indexes].flat().flatMap((index) => columnsOf(index).map(({ path }) => path)));
  readers.set(indexes, reader);
  return reader;
}

export function termsOf(index: Index, contents: readonly Content[]): ReadonlySet<string> {
  return new Set(indexedBy(index, contents.map(readerFor(index))).terms);
}

/** Those of every version. Expired ones do no harm, as a search reads each candidate before listing it. */
export function termsIn(index: Index, record: RecordBytes | undefined): ReadonlySet<string> {
  return termsOf(index, record ? contentsOf(record) : []);
}

/** Gives what to write for the terms of a global index that an item has gained or lost. */
export type TakeNotes = (index: Index, note: Note) => readonly (Derived | OnAppend)[];

export interface ItemChange {
  readonly position: Position;
  readonly before: RecordBytes | undefined;
  readonly after: RecordBytes | undefined;
  /** Without this, the item is only leaving this peer, and global indexes stay. */
  readonly notes: TakeNotes | undefined;
  /** Whether the item's range is moving. */
  readonly isMoving: boolean;
}

export function entriesFor(indexes: readonly Index[], change: ItemChange): (Derived | OnAppend)[] {
  const { position, before, after, notes, isMoving } = change;
  const item = position.slice(TABLE_ID_BYTES);
  const reader = readerFor(indexes);
  const old = before && versionsIn(before, reader);
  const now = after && versionsIn(after, reader);
  // To other peers an expired item has no terms, so they may have deleted its global entries.
  // Nor has it the terms of an intent, until that commits.
  // And this copy may have skipped a record without them, which only replicas that are leaving have held.
  const mayBeMissing = before && (old?.expires || hasIntent(before) || isMoving);
  const entries: (Derived | OnAppend)[] = [];
  for (const index of indexes) {
    const was = old ? indexedBy(index, old.documents) : NOT_INDEXED;
    const is = now ? indexedBy(index, now.documents) : NOT_INDEXED;
    if (!index.global) {
      const prefix = localPrefix(index.id);
      const marker = markerOf(index, now, is);
      const isRemarked = marker !== markerOf(index, old, was);
      for (const term of without(was.terms, is.terms)) entries.push([prefix + term + item, undefined]);
      for (const term of isRemarked ? is.terms : without(is.terms, was.terms))
        entries.push([prefix + term + item, marker]);
    } else if (notes) {
      const gained = mayBeMissing ? is.terms : without(is.terms, was.terms);
      const lost = without(was.terms, is.terms);
      if (gained.length + lost.length > 0) {
        for (const entry of notes(index, noteOf(change, gained, lost, is.terms.length))) entries.push(entry);
      }
    }
    if (was.isLeftOut !== is.isLeftOut) {
      entries.push([leftOutSpan(index.id).start + item, is.isLeftOut ? MARKER : undefined]);
    }
  }
  return entries;
}

function without(terms: readonly string[], others: readonly string[]): readonly string[] {
  if (terms.length === 0 || others.length === 0) return terms;
  if (terms.length === 1) return others.includes(terms[0] as string) ? NOT_INDEXED.terms : terms;
  const unwanted = new Set(others);
  return terms.filter((term) => !unwanted.has(term));
}

interface Versions {
  readonly documents: readonly (Document | undefined)[];
  readonly expires: boolean;
  readonly isStrong: boolean;
}

function versionsIn(record: RecordBytes, reader: FieldReader): Versions {
  const contents = contentsOf(record);
  const expires = contents.some(({ expiresAt }) => expiresAt !== NEVER);
  return { documents: contents.map(reader), expires, isStrong: isStrong(record) };
}

/** Replicas of a strong table that agree on a record do not prove that it was chosen, so it has no sure entries. */
function markerOf(index: Index, versions: Versions | undefined, { terms }: Indexed): RecordBytes {
  if (terms.length !== 1 || versions?.documents.length !== 1 || versions.expires || versions.isStrong) return MARKER;
  const [term = ""] = terms;
  return isExactTerm(columnsOf(index), term) ? SURE_MARKER : MARKER;
}

/** For a write that has changed some of an item's terms. `terms` is how many it has now. */
function noteOf(
  { position, before, after }: ItemChange,
  gained: readonly string[],
  lost: readonly string[],
  terms: number,
): Note {
  const records = after ? digestOf(after, position) + digestOf(before) : -digestOf(before, position);
  // A replica that knows of a move gains more terms by one write. The note of one that does not must not stand for its own.
  const id = records - gained.length * ID_STRIDE;
  const isWhole = after?.[0] === OVERWRITE && gained.length === terms;
  return { id, item: position, gained, lost, time: itemTime(after), isWhole };
}
