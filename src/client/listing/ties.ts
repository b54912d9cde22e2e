// Entries keep only the beginning of a long field, so where that is equal, only the items can tell their order.
import { isPassed } from "../../model/walks.js";
import { ABOVE_TEXT } from "../../ring/ordered-bytes.js";
import { overlapOf } from "../../ring/position.js";
import { stretchesOf } from "./candidates.js";
import { bytesOf, DEFAULT_PAGE_ITEMS, MAX_PAGE_BYTES, type Row } from "./listing.js";
import { MAX_CHECKS, type Matches, rowsOf, sorted } from "./matches.js";
import type { Query } from "./search.js";
import type { Walk } from "./walk.js";

/** The tie's first items from `from` on. It reads all of them, and keeps no more than a page. */
export async function matchesInTie(query: Query, walk: Walk, tie: string, from: string): Promise<Matches> {
  const { reverse } = query;
  const span = { start: tie, end: tie + ABOVE_TEXT };
  let next = reverse ? span.start : span.end;
  let rows: Row[] = [];
  const whole = [{ ...walk, places: overlapOf(walk.places, span) }];
  for await (const { entries } of stretchesOf(query, whole, undefined, Number.POSITIVE_INFINITY)) {
    for (let at = 0; at < entries.length; at += MAX_CHECKS) {
      const seen = new Set(rows.map(({ position }) => position));
      const read = await rowsOf(query, walk, entries.slice(at, at + MAX_CHECKS), seen);
      const isDue = ({ place }: Row): boolean => !isPassed(place, from, reverse) && isPassed(place, next, reverse);
      rows = sorted([...rows, ...read.filter(isDue)], reverse);
      const last = lastOnPage(rows);
      const [kept, left] = [rows[last], rows[last + 1]];
      if (!kept || !left) continue;
      next = edgeBetween(kept.place, left.place, reverse);
      rows.length = last + 1;
    }
  }
  return { rows, next, isWhole: true };
}

function lastOnPage(rows: readonly Row[]): number {
  let bytes = 0;
  return rows.findIndex((row, at) => {
    bytes += bytesOf(row);
    return bytes > MAX_PAGE_BYTES || at + 1 >= DEFAULT_PAGE_ITEMS;
  });
}

/** The shortest edge that has passed `place` and not `later`. An exact place may be far too long for a cursor. */
export function edgeBetween(place: string, later: string, reverse: boolean): string {
  let common = 0;
  while (common < place.length && place[common] === later[common]) common++;
  return (reverse ? place : later).slice(0, common + 1);
}
