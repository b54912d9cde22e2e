// The entries that `apply` writes beside an item. All of them lie above every table.
import { NO_BYTES } from "../base/bytes.js";
import { type Content, NEVER } from "../model/content.js";
import type { Document } from "../model/document.js";
import { documentIn } from "../model/document-text.js";
import { indexedBy } from "../model/indexed-values.js";
import { globalPrefix, leftOutSpan, localPrefix } from "../model/key-space.js";
import { contentsOf, encodeOverwrite, type RecordBytes } from "../model/record.js";
import { hasIntent } from "../model/strong-format.js";
import type { Index } from "../ring/cluster-map.js";
import { type Position, TABLE_ID_BYTES } from "../ring/position.js";
import type { Derived, OnAppend } from "../storage/records.js";
import type { TermChange } from "./noted.js";

export const NO_VALUE: Content = { kind: "binary", expiresAt: NEVER, bytes: NO_BYTES };
const MARKER = encodeOverwrite({ time: 1, origin: 0 }, NO_VALUE);

/** The documents of every version. Expired ones do no harm, as a search reads each candidate before listing it. */
export function documentsIn(record: RecordBytes | undefined): (Document | undefined)[] {
  return record ? contentsOf(record).map(documentIn) : [];
}

/** Gives what to write for the terms of a global index that an item has gained or lost. */
export type TakeNotes = (index: number, changes: readonly TermChange[]) => readonly (Derived | OnAppend)[];

export interface ItemChange {
  readonly position: Position;
  readonly before: RecordBytes | undefined;
  readonly after: RecordBytes | undefined;
  /** Without this, the item is only leaving this peer, and global indexes stay. */
  readonly notes: TakeNotes | undefined;
}

export function entriesFor(
  indexes: readonly Index[],
  { position, before, after, notes }: ItemChange,
): (Derived | OnAppend)[] {
  const item = position.slice(TABLE_ID_BYTES);
  const [oldDocuments, newDocuments] = [documentsIn(before), documentsIn(after)];
  // To other peers an expired item has no terms, so they may have deleted its global entries.
  // Nor has it the terms of an intent, until that commits.
  const mayBeMissing =
    notes && before && (hasIntent(before) || contentsOf(before).some(({ expiresAt }) => expiresAt !== NEVER));
  const entries: (Derived | OnAppend)[] = [];
  for (const index of indexes) {
    const [was, is] = [indexedBy(index, oldDocuments), indexedBy(index, newDocuments)];
    const changes: TermChange[] = [];
    const change = (term: string, isGain: boolean): void => {
      if (!index.global) entries.push([localPrefix(index.id) + term + item, isGain ? MARKER : undefined]);
      else if (notes) changes.push({ entry: globalPrefix(index, term) + term + item, item: position, isGain });
    };
    for (const term of was.terms) if (!is.terms.has(term)) change(term, false);
    for (const term of is.terms) if (!was.terms.has(term) || (mayBeMissing && index.global)) change(term, true);
    if (notes && changes.length > 0) for (const note of notes(index.id, changes)) entries.push(note);
    if (was.isLeftOut !== is.isLeftOut) {
      entries.push([leftOutSpan(index.id).start + item, is.isLeftOut ? MARKER : undefined]);
    }
  }
  return entries;
}
