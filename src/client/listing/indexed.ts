// The batches of a `find` that walks an index.
import { tieAt } from "../../model/index-terms.js";
import { edgeAfter } from "../../model/walks.js";
import { MAX_SEARCH_ENTRIES } from "../../protocol/searches.js";
import { ABOVE_TEXT } from "../../ring/ordered-bytes.js";
import { searchGlobal, stretchesOf } from "./candidates.js";
import { type Batch, DEFAULT_PAGE_ITEMS } from "./listing.js";
import { searchLocal } from "./local-search.js";
import { MAX_CHECKS, type Matches, matchesOf, tieAhead } from "./matches.js";
import type { Found, Query } from "./search.js";
import { edgeBetween, matchesInTie } from "./ties.js";
import type { Walk } from "./walk.js";

/** A first search asks for this many entries more than the page needs, as a few may be out of date. */
export const SPARE_ENTRIES = 16;
const WIDENING = 16;

/** Each row's place is the edge just after it. */
export async function* indexedBatches(
  query: Query,
  walks: readonly Walk[],
  from: string | undefined,
  wanted: number,
): AsyncGenerator<[Walk, Batch]> {
  const give = (walk: Walk, matches: Matches): [Walk, Batch] => {
    [walks, from] = [[walk], matches.next];
    return [walk, batchOf(query, walk, matches.rows, from)];
  };
  if (from === undefined && walks.some(mayMove)) {
    const [{ walk }, matches] = await firstPage(query, walks, Math.min(wanted, DEFAULT_PAGE_ITEMS));
    yield give(walk, matches);
    if (from === undefined) return;
  }
  const tieHere = (): string | undefined => tieAhead(query, walks[0] as Walk, from);
  do {
    const tie = tieHere();
    if (tie !== undefined) {
      yield give(walks[0] as Walk, await matchesInTie(query, walks[0] as Walk, tie, from as string));
      continue;
    }
    for await (const found of stretchesOf(query, walks, from, wanted)) {
      for (let isWhole = false; !isWhole && tieHere() === undefined; ) {
        const matches = await matchesOf(query, found, from, Math.min(wanted, MAX_CHECKS));
        yield give(found.walk, matches);
        ({ isWhole } = matches);
      }
      if (tieHere() !== undefined) break;
    }
  } while (from !== undefined);
}

/** Whether a rewritten item can have another entry, and still match. */
export function mayMove({ columns, prefixes }: Walk): boolean {
  return columns.length > 0 || prefixes.length > 1;
}

/**
 * A rewritten item moves within the index, and could slip between two searches. So the first page comes from one
 * search alone: if that is too narrow to fill it, a wider one starts again from the beginning.
 */
async function firstPage(query: Query, walks: readonly Walk[], wanted: number): Promise<[Found, Matches]> {
  const global = walks.find(({ index }) => index.global);
  for (let limit = wanted + SPARE_ENTRIES; ; limit = Math.min(limit * WIDENING, MAX_SEARCH_ENTRIES)) {
    const found = await (global ? searchGlobal(query, global, limit) : searchLocal(query, walks, undefined, limit));
    const matches = await matchesOf(query, found, undefined, wanted);
    const isShort = matches.rows.length < wanted && matches.isWhole && found.next !== undefined;
    if (!isShort || !mayMove(found.walk) || limit === MAX_SEARCH_ENTRIES) return [found, matches];
  }
}

function batchOf({ reverse, isExact }: Query, { columns }: Walk, rows: Batch["rows"], next: string | undefined): Batch {
  const edgeAt = (place: string, at: number): string => {
    const tie = isExact ? tieAt(columns, place) : undefined;
    if (tie === undefined) return edgeAfter(place, reverse);
    const later = rows[at + 1]?.place ?? next;
    if (later?.startsWith(tie) && later !== tie) return edgeBetween(place, later, reverse);
    return reverse ? tie : tie + ABOVE_TEXT;
  };
  return { rows: rows.map((row, at) => ({ ...row, place: edgeAt(row.place, at) })), resumeAt: next };
}
