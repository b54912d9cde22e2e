// An index gives candidates. Each is read as a get would read it, and listed only if it matches.
import { nextTurn } from "../../base/clock.js";
import { holds } from "../../model/condition.js";
import type { Content } from "../../model/content.js";
import { fieldReader, pathsIn } from "../../model/fields.js";
import { termLength, tieAt } from "../../model/index-terms.js";
import { edgeBefore, inOrder, isPassed } from "../../model/walks.js";
import { ABOVE_TEXT } from "../../ring/ordered-bytes.js";
import { contains, type Position, TABLE_ID_BYTES, tablePrefix } from "../../ring/position.js";
import { readOperation } from "../session/dispatch.js";
import type { Reading } from "../session/quorum-operations.js";
import { bytesOf, MAX_PAGE_BYTES, type Row } from "./listing.js";
import { dropped } from "./pages.js";
import type { Found, Query } from "./search.js";
import { firstTermOf, type Walk } from "./walk.js";

/** Items read at once. Each may be 1 MiB. */
export const MAX_CHECKS = 128;
/** Of values to check in one turn. A peer that parsed all of a count's large items at once would be thought dead. */
const TURN_BYTES = 256 * 1024;

export interface Matches {
  readonly rows: readonly Row[];
  /** The edge at which the rows end: the candidates' own, or sooner if there were enough or a tie begins. */
  readonly next: string | undefined;
  /** Whether every candidate was read. */
  readonly isWhole: boolean;
}

/**
 * The items of the candidates from `from` on, until there are `wanted` or a page's bytes. Each stands at the place of
 * the value that was read, which may be later than its entry. One that has moved out of this stretch is left out.
 */
export async function matchesOf(
  query: Query,
  found: Found,
  from: string | undefined,
  wanted: number,
): Promise<Matches> {
  const { reverse } = query;
  const isAhead = (place: string): boolean => from === undefined || !isPassed(place, from, reverse);
  const entries = found.entries.filter(isAhead);
  // An item may be a candidate many times over, through an array or through values that it had before.
  const seen = new Set<Position>();
  const matched: Row[] = [];
  let bytes = 0;
  for (let at = 0, size = Math.min(wanted, MAX_CHECKS); ; size = Math.min(2 * size, MAX_CHECKS)) {
    const some = entries.slice(at, at + size);
    at += some.length;
    for (const row of await rowsOf(query, found.walk, some, seen)) {
      if (!isAhead(row.place)) continue;
      matched.push(row);
      bytes += bytesOf(row);
    }
    const unread = entries[at];
    const edge = unread === undefined ? found.next : edgeBefore(unread, reverse);
    // An unread entry of a tie may be for an item that comes before all the tie's others.
    const tie = tieAhead(query, found.walk, edge);
    const next = tie === undefined ? edge : reverse ? tie + ABOVE_TEXT : tie;
    const rows = matched.filter(({ place }) => isPassed(place, next, reverse));
    const isWhole = unread === undefined;
    if (isWhole || rows.length >= wanted || bytes > MAX_PAGE_BYTES)
      return { rows: sorted(rows, reverse), next, isWhole };
  }
}

/** The tie that a walk at this edge is in, or is about to enter, if its order matters. */
export function tieAhead({ isExact, reverse }: Query, { columns }: Walk, edge: string | undefined): string | undefined {
  const tie = isExact && edge !== undefined ? tieAt(columns, edge) : undefined;
  if (tie === undefined || edge === undefined) return undefined;
  return (reverse ? edge > tie : edge < tie + ABOVE_TEXT) ? tie : undefined;
}

export function sorted(rows: Row[], reverse: boolean): Row[] {
  const compare = inOrder(reverse);
  return rows.sort((a, b) => compare(a.place, b.place));
}

/** The matching items of these entries, less those in `seen`, to which it adds. */
export function rowsOf(query: Query, walk: Walk, entries: readonly string[], seen: Set<Position>): Promise<Row[]> {
  return rowsAt(query, walk, positionsOf(query, walk, entries, seen));
}

export function positionsOf(query: Query, walk: Walk, entries: readonly string[], seen: Set<Position>): Position[] {
  const prefix = tablePrefix(query.table.id);
  const { within } = query;
  const positions: Position[] = [];
  for (const entry of entries) {
    const position = prefix + entry.slice(termLength(walk.columns, entry));
    const isNew = seen.size < seen.add(position).size;
    if (isNew && (within?.some((span) => contains(span, position)) ?? true)) positions.push(position);
  }
  return positions;
}

export async function rowsAt(query: Query, walk: Walk, positions: readonly Position[]): Promise<Row[]> {
  if (positions.length === 0) return [];
  const { session, table, quorum } = query;
  const placeOf = placerOf(query, walk);
  const read = (position: Position): Promise<Reading> => {
    const operation = readOperation(session, table, position, { quorum, sloppy: false }, (reading) => reading);
    return operation.run(() => Promise.reject(dropped(table)));
  };
  const rows: Row[] = [];
  let turnBytes = 0;
  for (const [at, reading] of (await Promise.all(positions.map(read))).entries()) {
    if (turnBytes >= TURN_BYTES) {
      await nextTurn(session.clock);
      session.scope?.check();
      turnBytes = 0;
    }
    const position = positions[at] as Position;
    const place = placeOf(position, reading.contents);
    if (place !== undefined) rows.push({ place, position, reading });
    for (const { bytes } of reading.contents) turnBytes += bytes.length;
  }
  return rows;
}

/** Tells where an item with these contents stands in the walk, if it matches. */
export function placerOf(
  { condition, reverse, isExact }: Pick<Query, "condition" | "reverse" | "isExact">,
  walk: Pick<Walk, "columns" | "bound">,
): (position: Position, contents: readonly Content[]) => string | undefined {
  const fieldsIn = fieldReader([...pathsIn(condition), ...walk.columns.map(({ path }) => path)]);
  return (position, contents) => {
    let first: string | undefined;
    for (const content of contents) {
      const document = fieldsIn(content);
      const term = holds(condition, document) ? firstTermOf(walk, document, reverse, isExact) : undefined;
      if (term !== undefined && (first === undefined || term < first !== reverse)) first = term;
    }
    return first === undefined ? undefined : first + position.slice(TABLE_ID_BYTES);
  };
}
