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

export const NO_VALUE: Content = { kind: "binary", expiresAt: NEVER, bytes: NO_BYTES };
const MARKER = encodePlain({ time: 1, origin: 0 }, NO_VALUE);

/** An item's entries are written in one step. A value of 1 MiB could otherwise give 250 MiB of them, and stall a peer. */
const MAX_ELEMENTS = 10_000;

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
  const terms = new Set<string>();
  let isLeftOut = false;
  for (const document of documents) {
    const { elements, hasOtherType } = elementsOf(document, index);
    const isTooMany = elements.length > MAX_ELEMENTS;
    if (!isTooMany) for (const element of elements) terms.add(termOf(element, index.type));
    isLeftOut ||= hasOtherType || isTooMany;
  }
  return { terms, isLeftOut };
}

/** What the outbox holds for a term that this peer's copy of an item has gained, and for one that it has lost. */
export interface Notes {
  readonly gained: RecordBytes;
  readonly lost: RecordBytes;
}

export interface ItemChange {
  readonly position: Position;
  readonly before: RecordBytes | undefined;
  readonly after: RecordBytes | undefined;
  /** Without these, the item is only leaving this peer, and global indexes stay. */
  readonly notes: Notes | undefined;
}

export function entriesFor(indexes: readonly Index[], { position, before, after, notes }: ItemChange): Derived[] {
  const item = position.slice(TABLE_ID_BYTES);
  const [oldDocuments, newDocuments] = [documentsIn(before), documentsIn(after)];
  // To other peers an expired item has no terms, so they may have deleted its global entries.
  const mayHaveExpired = notes && before && contentsOf(before).some(({ expiresAt }) => expiresAt !== NEVER);
  const entries: Derived[] = [];
  for (const index of indexes) {
    const [was, is] = [indexedBy(index, oldDocuments), indexedBy(index, newDocuments)];
    const change = (term: string, how: keyof Notes): void => {
      if (!index.global) entries.push([localPrefix(index.id) + term + item, how === "gained" ? MARKER : undefined]);
      else if (notes) entries.push([OUTBOX_PREFIX + globalPrefix(index, term) + term + item, notes[how]]);
    };
    for (const term of was.terms) if (!is.terms.has(term)) change(term, "lost");
    for (const term of is.terms) if (!was.terms.has(term) || (mayHaveExpired && index.global)) change(term, "gained");
    if (was.isLeftOut !== is.isLeftOut) {
      entries.push([leftOutSpan(index.id).start + item, is.isLeftOut ? MARKER : undefined]);
    }
  }
  return entries;
}
