// An index gives candidates. Each is read as a get would read it, and listed only if it matches.

import { type Condition, documentOf, lowestMatch, termAtStartOf } from "../../model/indexed-values.js";
import { contains, type Position, TABLE_ID_BYTES, tablePrefix } from "../../ring/position.js";
import { readOperation } from "../session/dispatch.js";
import type { Reading } from "../session/quorum-operations.js";
import type { Found, Query } from "./candidates.js";
import { bytesOf, MAX_PAGE_BYTES, type Row } from "./listing.js";
import { dropped } from "./pages.js";

/** Items read at once. Each may be 1 MiB. */
export const MAX_CHECKS = 128;

/** The rows' places, and `next`, are entries of the index. */
export interface Matches {
  readonly rows: readonly Row[];
  /** Where the rows end: at the candidates' own `next`, or sooner if there were enough. */
  readonly next: string | undefined;
}

/**
 * The items of the candidates from `from` on, until there are `wanted` or a page's bytes. Each stands at the place of
 * the value that was read, which may be later than its entry. One that has moved out of this stretch is left out.
 */
export async function matchesOf(query: Query, found: Found, from: string, wanted: number): Promise<Matches> {
  const condition = query.conditions[found.driver] as Condition;
  const entries = found.entries.filter((entry) => entry >= from);
  const positionOf = (entry: string): Position =>
    tablePrefix(query.table.id) + entry.slice(termAtStartOf(entry, condition.type).length);
  // An item may be a candidate many times over, through an array or through values that it had before.
  const seen = new Set<Position>();
  const isNew = (position: Position): boolean =>
    !seen.has(position) && seen.add(position) && (query.within?.some((span) => contains(span, position)) ?? true);
  const matched: Row[] = [];
  let bytes = 0;
  for (let at = 0; ; ) {
    const positions = entries.slice(at, at + Math.min(wanted, MAX_CHECKS)).map(positionOf);
    at += positions.length;
    for (const row of await Promise.all(positions.filter(isNew).map((position) => read(query, condition, position)))) {
      if (!row || row.place < from) continue;
      matched.push(row);
      bytes += bytesOf(row);
    }
    const next = entries[at] ?? found.next;
    const rows = matched.filter(({ place }) => next === undefined || place < next);
    if (at >= entries.length || rows.length >= wanted || bytes > MAX_PAGE_BYTES) {
      return { rows: rows.sort((a, b) => (a.place < b.place ? -1 : 1)), next };
    }
  }
}

function read(query: Query, driver: Condition, position: Position): Promise<Row | undefined> {
  const { session, table, conditions, quorum } = query;
  const rowOf = (reading: Reading): Row | undefined => {
    const term = lowestMatch(reading.contents.map(documentOf), conditions, driver);
    return term === undefined ? undefined : { place: term + position.slice(TABLE_ID_BYTES), position, reading };
  };
  const operation = readOperation(session, table, position, { quorum, sloppy: false }, rowOf);
  return operation.run(() => Promise.reject(dropped(table)));
}
