// The entries that `apply` writes beside an item. All of them lie above every table.
import { NO_BYTES } from "../base/bytes.js";
import type { Index } from "../ring/cluster-map.js";
import { hashBytes, type Position, positionAtHash, type Span, TABLE_ID_BYTES, tablePrefix } from "../ring/position.js";
import { type Content, NEVER } from "./content.js";
import { contentsOf, encodePlain, type RecordBytes } from "./record.js";
import { documentOf, elementsOf, termOf } from "./terms.js";

/** Then the position of an entry in a global index that this peer has yet to bring up to date. */
export const OUTBOX_PREFIX = "\xfc";
/** Then an index's id and a tag: `t`, a term and an item, for a local index; or `x` and an item that was left out. */
export const INDEX_PREFIX = "\xfd";

export const OUTBOX_SPAN: Span = { start: OUTBOX_PREFIX, end: INDEX_PREFIX };
export const INDEX_SPAN: Span = { start: INDEX_PREFIX, end: "\xfe" };

export const NO_VALUE: Content = { kind: "binary", expiresAt: NEVER, bytes: NO_BYTES };
const MARKER = encodePlain({ time: 1, origin: 0 }, NO_VALUE);

/** A record to write, or `undefined` to drop the key. */
export type Derived = readonly [Position, RecordBytes | undefined];

export function localPrefix(indexId: number): Position {
  return `${INDEX_PREFIX}${tablePrefix(indexId)}t`;
}

export function leftOutSpan(indexId: number): Span {
  return { start: `${INDEX_PREFIX}${tablePrefix(indexId)}x`, end: `${INDEX_PREFIX}${tablePrefix(indexId)}y` };
}

/** What the positions of a term's entries begin with, in a global index's own table. */
export function globalPrefix({ id, global }: Index, term: string): Position {
  return positionAtHash(id, global === "hashed" ? hashBytes(term) : 0);
}

export interface Indexed {
  readonly terms: ReadonlySet<string>;
  readonly isLeftOut: boolean;
}

/** Of every version, expired or not: a candidate is checked when it is read. */
export function documentsIn(record: RecordBytes | undefined): unknown[] {
  return record ? contentsOf(record).map(documentOf) : [];
}

export function indexedBy(index: Index, documents: readonly unknown[]): Indexed {
  const found = documents.map((document) => elementsOf(document, index));
  return {
    terms: new Set(found.flatMap(({ elements }) => elements.map((element) => termOf(element, index.type)))),
    isLeftOut: found.some(({ hasOtherType }) => hasOtherType),
  };
}

export interface ItemChange {
  readonly position: Position;
  readonly before: RecordBytes | undefined;
  readonly after: RecordBytes | undefined;
  /** The record for an outbox entry. Without one, the item is only leaving this peer, and global indexes stay. */
  readonly outboxNote: RecordBytes | undefined;
}

export function entriesFor(indexes: readonly Index[], { position, before, after, outboxNote }: ItemChange): Derived[] {
  const item = position.slice(TABLE_ID_BYTES);
  const [oldDocuments, newDocuments] = [documentsIn(before), documentsIn(after)];
  const entries: Derived[] = [];
  for (const index of indexes) {
    const [was, is] = [indexedBy(index, oldDocuments), indexedBy(index, newDocuments)];
    const change = (term: string, marker: RecordBytes | undefined): void => {
      if (!index.global) entries.push([localPrefix(index.id) + term + item, marker]);
      else if (outboxNote) entries.push([OUTBOX_PREFIX + globalPrefix(index, term) + term + item, outboxNote]);
    };
    for (const term of was.terms) if (!is.terms.has(term)) change(term, undefined);
    for (const term of is.terms) if (!was.terms.has(term)) change(term, MARKER);
    if (was.isLeftOut !== is.isLeftOut) {
      entries.push([leftOutSpan(index.id).start + item, is.isLeftOut ? MARKER : undefined]);
    }
  }
  return entries;
}
