// One replica's part of a search of a local index.
import { nextTurn } from "../base/clock.js";
import { invalid } from "../base/errors.js";
import { MAX_PAGE_ITEMS } from "../base/limits.js";
import { rangeOfGeneration, STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { holds } from "../model/condition.js";
import { fieldReader, pathsIn } from "../model/fields.js";
import { columnsOf, termLength } from "../model/index-terms.js";
import { localPrefix } from "../model/key-space.js";
import { contentsOf } from "../model/record.js";
import { edgeBefore, inOrder, isPassed, placesLeft, startOf } from "../model/walks.js";
import type { Found, LocalSearch } from "../protocol/replica-listings.js";
import { decodeFilter, type IndexWalk, pagesFor, type Search } from "../protocol/searches.js";
import { type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import { behind, contains, isEmpty, overlapOf, type Position, remainderOf, tablePrefix } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import { walkWithin } from "./element-bounds.js";
import { isSure } from "./entries.js";

/** Bytes of items to read and parse in one turn, and for each page of entries, so that other requests are not held up. */
const MAX_CHECKED_BYTES = 1024 * 1024;

export function walksOf({ walks, conditions, within }: Search): readonly IndexWalk[] {
  return walks ?? conditions.map((bounds) => walkWithin(bounds, within));
}

export function driverOf(search: LocalSearch): IndexWalk {
  const walk = walksOf(search)[search.driver];
  if (!walk) throw invalid("A search needs a condition on a local index");
  return walk;
}

/** Takes the entries in one turn, so that an item cannot move past the walk. Then checks the filter on its own copies. */
export async function walkIndex(parts: Parts, table: Table, search: LocalSearch): Promise<Found> {
  const { within, limit, reverse = false } = search;
  const walk = driverOf(search);
  const filter = search.filter === undefined ? undefined : decodeFilter(search.filter);
  const fieldsIn = fieldReader(filter ? pathsIn(filter) : []);
  const ranges = new Set(search.ranges.map((named) => rangeOfGeneration(parts, named)));
  const index = table.indexes.find(({ id, global }) => id === walk.index && !global);
  // A dropped index would look like one that has nothing.
  if (ranges.has(undefined) || !index) throw STALE_MAP;
  // The entries may be whole, but they are not those of the writes that a lost span has refused.
  for (const range of ranges as Set<Range>) {
    for (const part of within ?? [range]) parts.store.damage.check(overlapOf(part, range));
  }
  const pages = pagesFor(limit);
  // Some entries are of ranges that this peer was not asked for, and many more may fail a filter.
  const budget = Math.min(pages * MAX_PAGE_ITEMS, filter || within ? Number.POSITIVE_INFINITY : 2 * limit);
  const unsure = new Set<string>();
  const taken = takeEntries(
    parts,
    { ...walk, places: placesLeft(walk.places, search.from || undefined, reverse) },
    reverse,
    budget,
    search.counts ? unsure : undefined,
  );
  const columns = columnsOf(index).slice(walk.fixed);
  const entries: string[] = [];
  const found = (next: string | undefined): Found => {
    if (!search.counts) return { entries, next };
    if (unsure.size === 0) return { entries: [], sure: entries, next };
    return { entries: entries.filter((one) => unsure.has(one)), sure: entries.filter((one) => !unsure.has(one)), next };
  };
  // Then no entry's item has to be placed in its range.
  const isWhole = !filter && !within && ranges.size === table.ring.length;
  let checkedBytes = 0;
  let turns = 1;
  // An item with a long array may have many entries in the span.
  const verdicts = new Map<Position, boolean>();
  for (const entry of taken.entries) {
    if (isWhole && entries.length < limit) {
      entries.push(entry);
      continue;
    }
    const position = tablePrefix(table.id) + entry.slice(termLength(columns, entry));
    if (!ranges.has(rangeAt(table, position)) || within?.every((part) => !contains(part, position))) continue;
    const isSpent = checkedBytes > turns * MAX_CHECKED_BYTES && !verdicts.has(position);
    if (entries.length >= limit || (isSpent && turns === pages)) return found(edgeBefore(entry, reverse));
    if (filter && !verdicts.has(position)) {
      if (isSpent) turns++;
      const fetching = parts.store.fetch(position);
      if (isSpent || fetching) {
        await (fetching ?? nextTurn(parts.clock));
        // The items of a range that has moved away may be gone by now.
        if (!search.ranges.every((named) => rangeOfGeneration(parts, named))) throw STALE_MAP;
      }
      const record = parts.store.peek(position);
      checkedBytes += record?.length ?? 0;
      verdicts.set(position, record !== undefined && contentsOf(record).some((one) => holds(filter, fieldsIn(one))));
    }
    if (verdicts.get(position) !== false) entries.push(entry);
  }
  return found(taken.next);
}

/** Each lane gives a share, and then the hindmost gives more, so that one long lane can have the whole budget. */
function takeEntries(
  { store }: Parts,
  { index, prefixes, places }: IndexWalk,
  reverse: boolean,
  budget: number,
  unsure: Set<string> | undefined,
): Found {
  if (isEmpty(places)) return { entries: [] };
  const compare = inOrder(reverse);
  const taken: string[] = [];
  let lanes = prefixes.map((own) => {
    const prefix = localPrefix(index) + own;
    return { prefix, left: behind(prefix, places), edge: "", limit: Math.ceil(budget / prefixes.length) };
  });
  for (let due = lanes; due.length > 0; due = taken.length < budget ? lanes.slice(0, 1) : []) {
    for (const lane of due) {
      const { items, covered } = pageOf(store, lane.left, lane.limit, reverse);
      for (const { position, record } of items) {
        const place = position.slice(lane.prefix.length);
        taken.push(place);
        if (!isSure(record)) unsure?.add(place);
      }
      lane.left = remainderOf(lane.left, covered, reverse);
      lane.edge = startOf(lane.left, reverse).slice(lane.prefix.length);
      lane.limit *= 2;
    }
    lanes = lanes.filter(({ left }) => !isEmpty(left)).sort((a, b) => compare(a.edge, b.edge));
  }
  const next = lanes[0]?.edge;
  if (prefixes.length === 1) return { entries: taken, next };
  return { entries: [...new Set(taken)].filter((entry) => isPassed(entry, next, reverse)).sort(compare), next };
}
