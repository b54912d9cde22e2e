// Walking an index for the entries that may stand for a search's items.

import { type Condition, entrySpanOf, termOf } from "../../model/indexed-values.js";
import { globalPrefix } from "../../model/key-space.js";
import { type Candidates, type Search, searchCall } from "../../protocol/listings.js";
import type { PeerId, Table } from "../../ring/cluster-map.js";
import { indexOn } from "../../ring/index-edits.js";
import { type Span, tableSpan } from "../../ring/position.js";
import { Operation } from "../session/operation.js";
import type { Session } from "../session/session.js";
import type { ListingStats } from "./listing.js";
import { batchesOf, dropped, indexDropped, type Lanes } from "./pages.js";

export interface Query {
  readonly session: Session;
  readonly table: Table;
  readonly conditions: readonly Condition[];
  readonly within: readonly Span[] | undefined;
  readonly quorum: number | undefined;
  readonly stats: ListingStats;
}

/** The number of the condition whose index is walked. Without one, the peers choose among the local indexes. */
export type Driver = number | undefined;
export type Found = Pick<Candidates, "driver" | "entries" | "next">;

const FIRST_SEARCH_ENTRIES = 128;
const LAST_SEARCH_ENTRIES = 512;
/** Deleted entries included. It bounds the memory and the requests of one comparison. */
const MAX_COMPARED_ENTRIES = 100_000;

/** One search. Each replica takes its entries in one instant, so an item whose value changes meanwhile has one there. */
export async function searchLocal(query: Query, driver: Driver, from: string, limit: number): Promise<Found> {
  const { session, table, conditions, within, quorum, stats } = query;
  const search = { table: table.id, conditions, within, quorum, driver, from, limit };
  const found = await new LocalSearch(session, table, search).run(() => Promise.reject(dropped(table)));
  for (let range = 0; range < found.ranges; range++) stats.ranges.add(String(range));
  for (const peer of found.peers) stats.peers.add(peer);
  return found;
}

export async function* walkLocal(query: Query, driver: Driver, from: string, wanted: number): AsyncGenerator<Found> {
  for (let limit = Math.min(wanted, FIRST_SEARCH_ENTRIES); ; limit = Math.min(limit * 4, LAST_SEARCH_ENTRIES)) {
    const found = await searchLocal(query, driver, from, limit);
    yield found;
    if (found.next === undefined) return;
    [driver, from] = [found.driver, found.next];
  }
}

export async function* walkGlobal(query: Query, driver: number, from: string, wanted: number): AsyncGenerator<Found> {
  for await (const { rows, resumeAt } of batchesOf(lanesOf(query, driver), from, wanted)) {
    yield { driver, entries: rows.map(({ place }) => place), next: resumeAt };
  }
}

/**
 * A global index cannot be read in one instant, and an item can move from ahead of a walk to behind it. So a walk that
 * reaches the end is made twice. Between the two, every item has a live entry: if the first walk did not see it live,
 * the second sees that it has been written since, though it may have been deleted again.
 */
export async function searchGlobal(query: Query, driver: number, limit: number): Promise<Found> {
  const purges = purgesOf(query, driver);
  const first = await versionsOf(query, driver, limit);
  if (first.next !== undefined) return { driver, entries: first.live, next: first.next };
  const second = await versionsOf(query, driver, Number.POSITIVE_INFINITY);
  // A purge may have erased that trace. It comes with a new map, and the replies have told of its epoch.
  const { session, stats } = query;
  const isBehind = [...stats.peers].some((peer) => (session.links.linkTo(peer)?.remoteEpoch ?? 0) > session.map.epoch);
  if (isBehind) await session.refreshAnew();
  if (purgesOf(query, driver) !== purges) return searchGlobal(query, driver, limit);
  const written = [...second.versions].flatMap(([entry, version]) =>
    first.versions.get(entry) === version ? [] : entry,
  );
  return { driver, entries: [...new Set([...first.live, ...written])].sort(), next: undefined };
}

interface Walk {
  readonly live: string[];
  /** Of every entry, deleted ones too. */
  readonly versions: Map<string, string>;
  next: string | undefined;
}

async function versionsOf(query: Query, driver: number, limit: number): Promise<Walk> {
  const walk: Walk = { live: [], versions: new Map(), next: undefined };
  const lanes = { ...lanesOf(query, driver), withDeleted: true };
  for await (const { rows, resumeAt } of batchesOf(lanes, undefined, limit)) {
    for (const { place, reading } of rows) {
      walk.versions.set(place, reading.version);
      if (reading.contents.length > 0) walk.live.push(place);
    }
    walk.next = resumeAt;
    if (walk.live.length >= limit || walk.versions.size >= MAX_COMPARED_ENTRIES) break;
  }
  return walk;
}

function purgesOf(query: Query, driver: number): string {
  return JSON.stringify([...new Set(lanesOf(query, driver).table.ring.map(({ purged }) => purged?.time))]);
}

function lanesOf(query: Query, driver: number): Lanes {
  const { session, stats } = query;
  const condition = query.conditions[driver] as Condition;
  const index = indexOn(query.table, condition.field);
  const table = session.map.tables.find(({ id }) => id === index.id);
  if (!table) throw indexDropped(condition.field);
  const prefixes = [globalPrefix(index, termOf(condition.from, index.type))];
  return { session, table, prefixes, places: entrySpanOf(condition), reverse: false, quorum: undefined, stats };
}

/** Any peer can scatter a search. One that holds the first span in question saves a hop. */
class LocalSearch extends Operation<Candidates, Candidates> {
  constructor(
    session: Session,
    table: Table,
    private readonly search: Search,
  ) {
    super(session, search.within?.[0]?.start ?? tableSpan(table.id).start);
  }

  protected send(peer: PeerId): void {
    const indexes = this.session.map.tables.flatMap((table) => table.indexes);
    const gone = this.search.conditions.find(({ index }) => !indexes.some(({ id }) => id === index));
    if (gone) throw indexDropped(gone.field);
    this.session.links.call(peer, searchCall, this.search, this);
  }

  protected handle(candidates: Candidates): void {
    this.finish(candidates);
  }
}
