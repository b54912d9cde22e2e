import { nextTurn } from "../base/clock.js";
import { invalid, isTransient, RingletError, toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { rangeOfGeneration, STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import {
  type Condition,
  entrySpanOf,
  isEquality,
  lowestMatch,
  termAtStartOf,
  termOf,
} from "../model/indexed-values.js";
import { localPrefix } from "../model/key-space.js";
import type { StoredItem } from "../model/record.js";
import { type Candidates, pagesFor, type Search, searchCall } from "../protocol/listings.js";
import { type Found, type LocalSearch, localSearchCall } from "../protocol/replica-listings.js";
import { lossesOf } from "../repair/losses.js";
import { type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import {
  behind,
  contains,
  isEmpty,
  overlapOf,
  overlaps,
  type Position,
  remainderOf,
  type Span,
  tablePrefix,
} from "../ring/position.js";
import { shortList } from "../ring/quorum.js";
import { isLost } from "../storage/losses.js";
import { pageOf } from "../storage/paging.js";
import { readiest } from "../transport/links.js";
import { documentsIn } from "./entries.js";

/** Bytes of items to read and parse in one turn, and for each page of entries, so that other requests are not held up. */
const MAX_CHECKED_BYTES = 1024 * 1024;

/** `isComplete` says whether this peer has entries for all that it held when an index was created. */
export function serveSearches(parts: Parts, isComplete: (indexId: number) => boolean): void {
  const searchHere = async (search: LocalSearch): Promise<Found> => {
    if (parts.reach.doubt) throw parts.reach.doubt;
    if (isComplete(driverOf(search).index)) return walkIndex(parts, search);
    throw new RingletError("unavailable", "A replica is still building this index");
  };
  parts.handlers.serve(localSearchCall, async (search, link) => {
    await parts.maps.reach(link.remoteEpoch, TIMEOUT_MS.mapWait);
    return searchHere(search);
  });
  parts.handlers.serve(searchCall, async (search, link) => {
    await parts.maps.reach(link.remoteEpoch, TIMEOUT_MS.mapWait);
    return scatter(parts, search, searchHere);
  });
}

async function scatter(
  parts: Parts,
  search: Search,
  searchHere: (search: LocalSearch) => Promise<Found>,
): Promise<Candidates> {
  if (parts.store.isTurnSpent) await parts.store.freshTurn();
  const table = tableOf(parts, search);
  const driver = search.driver ?? narrowest(parts, table, search.conditions);
  const ranges = table.ring.filter((range) => search.within?.some((span) => !isEmpty(overlapOf(span, range))) ?? true);
  /** The ranges for which each peer is not asked again. */
  const failed = new Map<PeerId, readonly Range[]>();
  let damage: RingletError | undefined;
  const lagging = new Set<PeerId>();
  const ask = (peer: PeerId, own: readonly Range[]): Promise<Found | undefined> =>
    new Promise<Found | undefined>((reply, fail) => {
      const named = own.map(({ start, generation }) => ({ position: start, generation }));
      const request = { ...search, driver, ranges: named };
      const slow = (): void => {
        // A peer is passed over once for being slow. If it turns out to be needed, it is waited for.
        if (!lagging.has(peer)) reply(void lagging.add(peer));
      };
      if (peer === parts.self) searchHere(request).then(reply, fail);
      else parts.links.call(peer, localSearchCall, request, { reply, fail, slow });
    }).catch(async (thrown: unknown) => {
      const error = toRingletError(thrown);
      if (!isTransient(error) || error.code === "stale-map") throw error;
      if (isLost(error)) damage = error;
      // Peers that are damaged in different ranges must still make a quorum of each.
      const lost = isLost(error) ? await lostAmong(parts, peer, own) : [];
      return void failed.set(peer, lost.length > 0 ? [...(failed.get(peer) ?? []), ...lost] : ranges);
    });
  for (;;) {
    const shares = shareOut(parts, ranges, search.quorum ?? table.options.r, failed, lagging);
    if (shares instanceof RingletError) throw damage ?? shares;
    const replies = await Promise.all([...shares].map(([peer, own]) => ask(peer, own)));
    if (!replies.every((reply) => reply !== undefined)) continue;
    const [next] = replies.flatMap((reply) => reply.next ?? []).sort();
    const entries = [...new Set(replies.flatMap((reply) => reply.entries))]
      .filter((entry) => !next || entry < next)
      .sort();
    const page = { entries: entries.slice(0, search.limit), next: entries[search.limit] ?? next };
    return { driver, ...page, ranges: ranges.length, peers: [...shares.keys()] };
  }
}

async function lostAmong(parts: Parts, peer: PeerId, ranges: readonly Range[]): Promise<Range[]> {
  const { spans } = await lossesOf(parts, peer).catch(() => ({ spans: [] }));
  return ranges.filter((range) => spans.some((span) => overlaps(span, range)));
}

/** A read quorum of every range, from few peers. Every acknowledged write is then in some reply. */
function shareOut(
  { self, reach }: Parts,
  ranges: readonly Range[],
  quorum: number | undefined,
  failed: ReadonlyMap<PeerId, readonly Range[]>,
  lagging: ReadonlySet<PeerId>,
): Map<PeerId, Range[]> | RingletError {
  const shares = new Map<PeerId, Range[]>();
  for (const range of ranges) {
    const chosen: PeerId[] = [];
    for (let short = shortList(range, quorum, chosen); short; short = shortList(range, quorum, chosen)) {
      const usable = short.filter(
        (peer) => !failed.get(peer)?.includes(range) && !chosen.includes(peer) && reach.has(peer),
      );
      const prompt = usable.filter((peer) => !lagging.has(peer));
      const peer =
        prompt.find((id) => id === self || shares.has(id)) ?? readiest(prompt, undefined, reach) ?? usable[0];
      if (peer === undefined) return reach.noQuorum(range, quorum, chosen);
      chosen.push(peer);
      if (!shares.get(peer)?.push(range)) shares.set(peer, [range]);
    }
  }
  return shares;
}

/** This peer's own entries stand as a sample of all. */
function narrowest({ store }: Parts, { indexes }: Table, conditions: readonly Condition[]): number {
  const costs = conditions.map((condition) => {
    const isLocal = indexes.some(({ id, global }) => id === condition.index && !global);
    if (!isLocal) return Number.POSITIVE_INFINITY;
    if (conditions.length === 1) return 0;
    return store.totals(behind(localPrefix(condition.index), entrySpanOf(condition))).count;
  });
  return costs.indexOf(Math.min(...costs));
}

/**
 * Takes the entries in one turn, so that an item cannot move past the walk. Then checks every condition on this peer's
 * own copy, so that only likely items are read by a quorum.
 */
async function walkIndex(parts: Parts, search: LocalSearch): Promise<Found> {
  if (parts.store.isTurnSpent) await parts.store.freshTurn();
  const { conditions, within, limit } = search;
  const table = tableOf(parts, search);
  const driver = driverOf(search);
  const ranges = new Set(search.ranges.map((named) => rangeOfGeneration(parts, named)));
  // A dropped index would look like one that has nothing.
  if (ranges.has(undefined) || !table.indexes.some(({ id, global }) => id === driver.index && !global)) throw STALE_MAP;
  // The entries may be whole, but they are not those of the writes that a lost span has refused.
  for (const range of ranges as Set<Range>) {
    for (const part of within ?? [range]) parts.store.damage.check(overlapOf(part, range));
  }
  const prefix = localPrefix(driver.index);
  const span = behind(prefix, spanToWalk(search, driver));
  if (isEmpty(span)) return { entries: [] };
  const pages = pagesFor(limit);
  const items: StoredItem[] = [];
  let left = span;
  for (let page = 0; page < pages && !isEmpty(left); page++) {
    const { items: more, covered } = pageOf(parts.store, left);
    items.push(...more);
    left = remainderOf(left, covered, false);
  }
  const entries: string[] = [];
  let checkedBytes = 0;
  let turns = 1;
  // An item with a long array may have many entries in the span.
  const verdicts = new Map<Position, boolean>();
  const isMatch = (position: Position): boolean => {
    const record = parts.store.peek(position);
    checkedBytes += record?.length ?? 0;
    const verdict = lowestMatch(documentsIn(record), conditions, driver) !== undefined;
    verdicts.set(position, verdict);
    return verdict;
  };
  for (const item of items) {
    const entry = item.position.slice(prefix.length);
    const position = tablePrefix(table.id) + entry.slice(termAtStartOf(entry, driver.type).length);
    const isSpent = checkedBytes > turns * MAX_CHECKED_BYTES && !verdicts.has(position);
    if (entries.length >= limit || (isSpent && turns === pages)) return { entries, next: entry };
    if (isSpent) turns++;
    const fetching = conditions.length > 1 ? parts.store.fetch(position) : undefined;
    if (isSpent || fetching) {
      await (fetching ?? nextTurn(parts.clock));
      // The items of a range that has moved away may be gone by now.
      if (!search.ranges.every((named) => rangeOfGeneration(parts, named))) throw STALE_MAP;
    }
    if (!ranges.has(rangeAt(table, position)) || within?.every((part) => !contains(part, position))) continue;
    if (conditions.length === 1 || (verdicts.get(position) ?? isMatch(position))) entries.push(entry);
  }
  return { entries, next: isEmpty(left) ? undefined : left.start.slice(prefix.length) };
}

function spanToWalk({ from, within = [], table }: Search, driver: Condition): Span {
  const { start, end } = entrySpanOf(driver);
  const span = { start: from > start ? from : start, end };
  if (!isEquality(driver) || within.length === 0) return span;
  // One term's entries are in the items' order, so one key's lie together.
  const bounds = within.flatMap((part) => [part.start, part.end]).sort();
  const entryAt = (position = ""): string =>
    termOf(driver.from, driver.type) + position.slice(tablePrefix(table).length);
  return overlapOf(span, { start: entryAt(bounds[0]), end: entryAt(bounds.at(-1)) });
}

function tableOf({ maps }: Parts, search: Search): Table {
  const table = maps.current.tables.find(({ id }) => id === search.table);
  if (!table) throw STALE_MAP;
  if ((search.quorum ?? 0) > table.options.replicas) {
    throw invalid(`r cannot exceed the table's ${table.options.replicas} replicas`);
  }
  return table;
}

function driverOf({ conditions, driver }: LocalSearch): Condition {
  const condition = conditions[driver];
  if (!condition) throw invalid("A search needs a condition on a local index");
  return condition;
}
