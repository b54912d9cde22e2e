import { defined } from "../../base/errors.js";
import { ABOVE_REST } from "../../model/index-terms.js";
import { placesLeft } from "../../model/walks.js";
import { type Candidates, encodeFilter, type Search, searchCall } from "../../protocol/searches.js";
import type { Index, PeerId, Table } from "../../ring/cluster-map.js";
import { hasFeature, WALKS } from "../../ring/features.js";
import { behind, tableSpan } from "../../ring/position.js";
import { Operation } from "../session/operation.js";
import type { Session } from "../session/session.js";
import { dropped, indexDropped } from "./pages.js";
import type { Found, Query } from "./search.js";
import type { Walk } from "./walk.js";

/** One search. Each replica takes its entries in one instant, so an item whose value changes meanwhile has one there. */
export async function searchLocal(
  query: Query,
  walks: readonly Walk[],
  from: string | undefined,
  limit: number,
  counts?: true,
): Promise<Found> {
  const { session, table, condition, within, reverse, quorum, stats } = query;
  const ask = async (wish: Pick<Search, "walks" | "conditions" | "from" | "reverse">): Promise<Candidates> => {
    const filter = walks.some(({ filters }) => filters) ? encodeFilter(condition) : undefined;
    const search = new LocalSearch(session, table, walks, {
      table: table.id,
      within,
      quorum,
      filter,
      limit,
      counts,
      ...wish,
    });
    const found = await search.run(() => Promise.reject(dropped(table)));
    for (let range = 0; range < found.ranges; range++) stats.ranges.add(String(range));
    for (const peer of found.peers) stats.peers.add(peer);
    return found;
  };
  if (hasFeature(session.map, WALKS)) {
    const named = walks.map(({ index, fixed, prefixes, places }) => ({ index: index.id, fixed, prefixes, places }));
    const { driver, entries, counted, next } = await ask({ walks: named, conditions: [], from: from ?? "", reverse });
    return { walk: defined(walks[driver], "a search to follow one of its walks"), entries, counted, next };
  }

  // A peer of release 0.1.0 knows no walks. It is asked for the whole index from the first entry on, and the rest is cut.
  const walk = defined(walks[0], "a walk");
  const { id: index, field, type } = walk.index;
  const [prefix = ""] = walk.prefixes;
  const { start, end } = behind(prefix, placesLeft(walk.places, from, false));
  const { entries, next } = await ask({ conditions: [{ index, field, type, from: "", to: ABOVE_REST }], from: start });
  return {
    walk,
    entries: entries.filter((entry) => entry < end).map((entry) => entry.slice(prefix.length)),
    next: next !== undefined && next < end ? next.slice(prefix.length) : undefined,
  };
}

/** Any peer can scatter a search. One that holds the first span in question saves a hop. */
class LocalSearch extends Operation<Candidates, Candidates> {
  constructor(
    session: Session,
    table: Table,
    private readonly walks: readonly { readonly index: Index }[],
    private readonly search: Search,
  ) {
    super(session, search.within?.[0]?.start ?? tableSpan(table.id).start);
  }

  protected send(peer: PeerId): void {
    const indexes = this.session.map.tables.flatMap((table) => table.indexes);
    const gone = this.walks.find(({ index }) => !indexes.some(({ id }) => id === index.id));
    if (gone) throw indexDropped(gone.index.field);
    this.session.links.call(peer, searchCall, this.search, this);
  }

  protected handle(candidates: Candidates): void {
    this.finish(candidates);
  }
}
