import { invalid, isTransient, RingletError, toRingletError } from "../base/errors.js";
import { TIMEOUT_MS } from "../base/timings.js";
import { STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { localPrefix } from "../model/key-space.js";
import { edgeBefore, inOrder, isPassed } from "../model/walks.js";
import { type Found, type LocalSearch, localSearchCall } from "../protocol/replica-listings.js";
import { type Candidates, type IndexWalk, type Search, searchCall } from "../protocol/searches.js";
import { lossesOf } from "../repair/losses.js";
import type { PeerId, Range, Table } from "../ring/cluster-map.js";
import { behind, isEmpty, overlapOf, overlaps } from "../ring/position.js";
import { shortList } from "../ring/quorum.js";
import { isLost } from "../storage/losses.js";
import { readiest } from "../transport/links.js";
import { driverOf, walkIndex, walksOf } from "./local-walk.js";
import type { StaleEntries } from "./stale-entries.js";

/** Counting a lane's entries may scan some, so a walk's cost is judged by this many of its lanes. */
const SAMPLED_LANES = 4;

interface LocalIndexes {
  /** Whether this peer has entries for all that it held when an index was created. */
  isComplete(index: number): boolean;
  readonly staleEntries: StaleEntries;
}

export function serveSearches(parts: Parts, indexes: LocalIndexes): void {
  const searchHere = async (search: LocalSearch): Promise<Found> => {
    if (parts.reach.doubt) throw parts.reach.doubt;
    if (parts.store.isTurnSpent) await parts.store.freshTurn();
    const { index } = driverOf(search);
    const counts = search.counts && !indexes.staleEntries.mayBeIn(index);
    if (indexes.isComplete(index)) return walkIndex(parts, tableOf(parts, search), { ...search, counts });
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
  const driver = search.driver ?? narrowest(parts, table, walksOf(search));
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
    const page = search.counts ? countReplies(replies, search, mostAsked(shares)) : mergeReplies(replies, search);
    return { driver, ...page, ranges: ranges.length, peers: [...shares.keys()] };
  }
}

function mergeReplies(replies: readonly Found[], { limit, reverse = false }: Search): Found {
  const [next] = replies.flatMap((reply) => reply.next ?? []).sort(inOrder(reverse));
  const entries = [...new Set(replies.flatMap((reply) => reply.entries))]
    .filter((entry) => isPassed(entry, next, reverse))
    .sort(inOrder(reverse));
  const spare = entries[limit];
  return { entries: entries.slice(0, limit), next: spare === undefined ? next : edgeBefore(spare, reverse) };
}

/**
 * If every replica of a read quorum has a sure entry, each one's copy of the item has that term alone and for good. A
 * read would give one of those copies, so the item counts without it.
 */
function countReplies(replies: readonly Found[], search: Search, asked: number): Found & { counted: number } {
  const votes = new Map<string, number>();
  for (const { sure = [] } of replies) for (const entry of sure) votes.set(entry, (votes.get(entry) ?? 0) + 1);
  const [agreed, others]: [string[], string[]] = [[], []];
  for (const [entry, count] of votes) (count >= asked ? agreed : others).push(entry);
  const page = mergeReplies([...replies, { entries: others }], search);
  return { ...page, counted: agreed.filter((entry) => isPassed(entry, page.next, search.reverse ?? false)).length };
}

/** The most replicas that were asked for one range. A range with fewer, beside one that is moving, has its items checked. */
function mostAsked(shares: ReadonlyMap<PeerId, readonly Range[]>): number {
  const asked = new Map<Range, number>();
  for (const range of [...shares.values()].flat()) asked.set(range, (asked.get(range) ?? 0) + 1);
  return [...asked.values()].reduce((most, count) => Math.max(most, count), 1);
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
function narrowest({ store }: Parts, { indexes }: Table, walks: readonly IndexWalk[]): number {
  const costs = walks.map(({ index, prefixes, places }) => {
    if (indexes.some(({ id, global }) => id === index && global)) return Number.POSITIVE_INFINITY;
    if (walks.length === 1 || isEmpty(places) || prefixes.length === 0) return 0;
    const sample = prefixes.slice(0, SAMPLED_LANES);
    const counts = sample.map((prefix) => store.totals(behind(localPrefix(index) + prefix, places)).count);
    return (counts.reduce((sum, count) => sum + count, 0) * prefixes.length) / sample.length;
  });
  return costs.indexOf(Math.min(...costs));
}

function tableOf({ maps }: Parts, search: Search): Table {
  const table = maps.current.tables.find(({ id }) => id === search.table);
  if (!table) throw STALE_MAP;
  if ((search.quorum ?? 0) > table.options.replicas) {
    throw invalid(`r cannot exceed the table's ${table.options.replicas} replicas`);
  }
  return table;
}
