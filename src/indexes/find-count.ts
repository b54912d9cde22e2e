// Counts the items of a `find` that walks an index, a long stretch at a time and without reading them.
import { searchGlobal, stretchesOf } from "../client/listing/candidates.js";
import { indexedBatches, mayMove, SPARE_ENTRIES } from "../client/listing/indexed.js";
import { type Batch, DEFAULT_PAGE_ITEMS } from "../client/listing/listing.js";
import { searchLocal } from "../client/listing/local-search.js";
import { MAX_CHECKS, positionsOf, rowsAt, tieAhead } from "../client/listing/matches.js";
import type { Found, Query } from "../client/listing/search.js";
import type { Walk } from "../client/listing/walk.js";
import { isBetween } from "../model/walks.js";
import { MAX_LOOKUPS } from "../protocol/lookups.js";
import { encodeFilter } from "../protocol/searches.js";
import type { LookupParts } from "./replica-lookups.js";
import { judge } from "./verdicts.js";

const STRETCHES_AT_ONCE = 4;

/** As `indexedBatches`, to which it leaves the rest from the first stretch on that it cannot count. */
export async function* countedBatches(
  parts: LookupParts,
  query: Query,
  walks: readonly Walk[],
  from: string | undefined,
  wanted: number,
): AsyncGenerator<[Walk, Batch]> {
  // Replicas of a strong table that agree on a record do not prove that it was chosen.
  if (!query.table.options.strong && tieAhead(query, walks[0] as Walk, from) === undefined) {
    const stretches = longStretches(query, walks, from, wanted);
    const judged: [Found, Promise<number | undefined> | undefined][] = [];
    for (let [start, isOver, candidates] = [from, false, 0]; ; ) {
      // Each is judged as soon as it is found, or replicas would be idle while this peer walks the index.
      while (judged.length === 0 || (!isOver && judged.length < STRETCHES_AT_ONCE && candidates < wanted)) {
        const found = (await stretches.next()).value as Found;
        const isPlain = tieAhead(query, found.walk, found.next) === undefined;
        const counting = isPlain ? countIn(parts, query, found, start) : undefined;
        // The caller may stop before it needs this stretch.
        counting?.catch(() => {});
        judged.push([found, counting]);
        [start, isOver] = [found.next, !isPlain || found.next === undefined];
        candidates += found.entries.length + (found.counted ?? 0);
      }
      const [{ walk, next }, counting] = judged.shift() as (typeof judged)[number];
      const counted = await counting;
      // An item may slip between two stretches, which a listing does not let happen within its first page.
      const mustFill = from === undefined && next !== undefined && mayMove(walk);
      if (counted === undefined || (mustFill && counted < Math.min(wanted, DEFAULT_PAGE_ITEMS))) break;
      yield [walk, { rows: [], counted, resumeAt: next }];
      if (next === undefined) return;
      [walks, from] = [[walk], next];
    }
  }
  yield* indexedBatches(query, walks, from, wanted);
}

async function* longStretches(
  query: Query,
  walks: readonly Walk[],
  from: string | undefined,
  wanted: number,
): AsyncGenerator<Found> {
  const global = walks.find(({ index }) => index.global);
  const first = Math.min(wanted, DEFAULT_PAGE_ITEMS) + SPARE_ENTRIES;
  if (global) {
    if (from === undefined && mayMove(global)) {
      const found = await searchGlobal(query, global, first);
      yield found;
      from = found.next;
    }
    return yield* stretchesOf(query, walks, from, wanted);
  }
  for (let limit = first; ; limit = Math.min(4 * limit, MAX_LOOKUPS)) {
    const found = await searchLocal(query, walks, from, limit, true);
    yield found;
    [walks, from] = [[found.walk], found.next];
  }
}

/** Gives up if so many items need a read that a listing, which bounds the bytes that it reads, had better go on. */
async function countIn(
  parts: LookupParts,
  query: Query,
  { walk, entries, counted = 0, next }: Found,
  from: string | undefined,
): Promise<number | undefined> {
  const { session, table, condition, reverse, isExact, quorum } = query;
  const positions = positionsOf(query, walk, entries, new Set());
  const current = session.map.tables.find(({ id }) => id === table.id);
  if (!current || positions.length > MAX_LOOKUPS || (quorum ?? 0) > table.options.replicas) return undefined;
  const question = {
    ...{ table: table.id, filter: encodeFilter(condition), reverse, isExact, from, next },
    ...{ index: walk.index.id, fixed: walk.fixed, bound: walk.bound && encodeFilter(walk.bound) },
  };
  const where = { epoch: session.map.epoch, table: current, quorum: quorum ?? current.options.r };
  const { count, unsure } = await judge(parts, where, question, positions);
  if (unsure.length > MAX_CHECKS) return undefined;
  const rows = await rowsAt(query, walk, unsure);
  return counted + count + rows.filter(({ place }) => isBetween(place, from, next, reverse)).length;
}
