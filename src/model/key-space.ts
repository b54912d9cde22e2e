import type { Index } from "../ring/cluster-map.js";
import {
  behind,
  hashBytes,
  type Position,
  positionAtHash,
  type Span,
  tablePrefix,
  tableSpan,
} from "../ring/position.js";

/** Followed by the position of an entry in a global index that this peer has yet to bring up to date. */
export const OUTBOX_PREFIX = "\xfc";
/**
 * Followed by an index's id and a tag: `t`, a term and an item, for a local index; `u` and the name of a bundle of notes,
 * for a global one; or `x` and an item that was left out.
 */
export const INDEX_PREFIX = "\xfd";

/** Followed by a due time and the position of a record with unfinished work. No index's id is as high as this. */
export const NOTE_PREFIX = "\xfd\xff";
export const NOTE_SPAN: Span = { start: NOTE_PREFIX, end: "\xfe" };

/** All that lies below the reserved prefixes. */
export const TABLES_SPAN: Span = { start: "", end: OUTBOX_PREFIX };
/** Outboxes, local entries and notes. All of it can be derived again from the items. */
export const DERIVED_SPAN: Span = { start: OUTBOX_PREFIX, end: "\xfe" };

export function localPrefix(indexId: number): Position {
  return `${INDEX_PREFIX}${tablePrefix(indexId)}t`;
}

export function bundleSpan(indexId: number): Span {
  return { start: `${INDEX_PREFIX}${tablePrefix(indexId)}u`, end: `${INDEX_PREFIX}${tablePrefix(indexId)}v` };
}

export function leftOutSpan(indexId: number): Span {
  return { start: `${INDEX_PREFIX}${tablePrefix(indexId)}x`, end: `${INDEX_PREFIX}${tablePrefix(indexId)}y` };
}

/** What the positions of a term's entries begin with, in a global index's own table. Only its first field counts. */
export function globalPrefix({ id, global, fields }: Index, term: string): Position {
  if (global !== "hashed") return positionAtHash(id, 0);
  return positionAtHash(id, hashBytes(fields ? term.slice(0, term.indexOf("\0") + 1) : term));
}

export function outboxSpan(indexId: number): Span {
  return behind(OUTBOX_PREFIX, tableSpan(indexId));
}

/**
 * Hints are records like any other, kept above every table behind one of these prefixes, so they are journalled
 * and merged per key by the same code.
 *
 * - `missed`: a replica did not take a write that this peer, a replica too, has. The hint only names the key, and
 *   delivery reads the record afresh. A copy kept here could outlive its key's tombstone, and revive the key.
 * - `standIn`: the record itself. It counted towards `w`, so it is never dropped before it is delivered.
 */
export const HINT_PREFIXES = { missed: "\xff\x01", standIn: "\xff\x02" } as const;
export const HINT_SPAN: Span = { start: "\xff\x01", end: "\xff\x03" };

export type HintKind = keyof typeof HINT_PREFIXES;

/** Where the hints of one kind for a span are kept. */
export function hintSpan(kind: HintKind, { start, end }: Span): Span {
  return { start: HINT_PREFIXES[kind] + start, end: HINT_PREFIXES[kind] + end };
}

/** A Paxos promise is a strong record with only a ballot, so the usual journal and merge keep the highest one. */
export const PROMISE_PREFIX = "\xfe";
export const PROMISE_SPAN: Span = { start: PROMISE_PREFIX, end: "\xff" };
