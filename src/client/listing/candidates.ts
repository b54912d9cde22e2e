// Walking an index for the entries that may stand for a search's items.
import { globalPrefix } from "../../model/key-space.js";
import { inOrder } from "../../model/walks.js";
import type { Row } from "./listing.js";
import { searchLocal } from "./local-search.js";
import { batchesOf, indexDropped, type Lanes } from "./pages.js";
import type { Found, Query } from "./search.js";
import type { Walk } from "./walk.js";

const FIRST_SEARCH_ENTRIES = 128;
const LAST_SEARCH_ENTRIES = 512;
/** Deleted entries included. It bounds the memory and the requests of one comparison. */
const MAX_COMPARED_ENTRIES = 100_000;

/** With several walks, a peer chooses one for the first stretch. */
export async function* stretchesOf(
  query: Query,
  walks: readonly Walk[],
  from: string | undefined,
  wanted: number,
): AsyncGenerator<Found> {
  const [walk] = walks;
  if (walk?.index.global) {
    for await (const { rows, resumeAt } of batchesOf({ ...lanesOf(query, walk), placesOnly: true }, from, wanted)) {
      yield { walk, entries: rows.map(({ place }) => place), next: resumeAt };
    }
    return;
  }
  for (let limit = Math.min(wanted, FIRST_SEARCH_ENTRIES); ; limit = Math.min(limit * 4, LAST_SEARCH_ENTRIES)) {
    const found = await searchLocal(query, walks, from, limit);
    yield found;
    if (found.next === undefined) return;
    [walks, from] = [[found.walk], found.next];
  }
}

/**
 * A global index cannot be read in one instant, and an item can move from ahead of a walk to behind it. So a walk that
 * reaches the end is made twice. Between the two, every item has a live entry: if the first walk did not see it live,
 * the second sees that it has been written since, though it may have been deleted again.
 */
export async function searchGlobal(query: Query, walk: Walk, limit: number): Promise<Found> {
  const purges = purgesOf(query, walk);
  const first = await versionsOf(query, walk, limit);
  if (first.next !== undefined) return { walk, entries: first.live, next: first.next };
  const second = await versionsOf(query, walk, Number.POSITIVE_INFINITY);
  // A purge may have erased that trace. It comes with a new map, and the replies have told of its epoch.
  const { session, stats } = query;
  const isBehind = [...stats.peers].some((peer) => (session.links.linkTo(peer)?.remoteEpoch ?? 0) > session.map.epoch);
  if (isBehind) await session.refreshAnew();
  if (purgesOf(query, walk) !== purges) return searchGlobal(query, walk, limit);
  const versions = new Map(first.rows.map(({ position, reading }) => [position, reading.version]));
  const written = second.rows
    .filter(({ position, reading }) => versions.get(position) !== reading.version)
    .map(({ place }) => place);
  return { walk, entries: [...new Set([...first.live, ...written])].sort(inOrder(query.reverse)), next: undefined };
}

interface Seen {
  readonly live: string[];
  /** Of every entry, deleted ones too. Entries of different lanes may share a place. */
  readonly rows: Row[];
  next: string | undefined;
}

async function versionsOf(query: Query, walk: Walk, limit: number): Promise<Seen> {
  const seen: Seen = { live: [], rows: [], next: undefined };
  for await (const { rows, resumeAt } of batchesOf({ ...lanesOf(query, walk), withDeleted: true }, undefined, limit)) {
    for (const row of rows) {
      seen.rows.push(row);
      if (row.reading.contents.length > 0) seen.live.push(row.place);
    }
    seen.next = resumeAt;
    if (seen.live.length >= limit || seen.rows.length >= MAX_COMPARED_ENTRIES) break;
  }
  return seen;
}

function purgesOf(query: Query, walk: Walk): string {
  return JSON.stringify([...new Set(lanesOf(query, walk).table.ring.map(({ purged }) => purged?.time))]);
}

function lanesOf({ session, reverse, stats }: Query, { index, prefixes, places }: Walk): Lanes {
  const table = session.map.tables.find(({ id }) => id === index.id);
  if (!table) throw indexDropped(index.field);
  const lanes = prefixes.map((prefix) => globalPrefix(index, prefix) + prefix);
  return { session, table, prefixes: lanes, places, reverse, quorum: undefined, stats };
}
