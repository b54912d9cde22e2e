// A global index from end to end, in the order of its entries. It costs as much as the index holds, however large the table.

import type { Document } from "../../model/document.js";
import { documentIn } from "../../model/document-text.js";
import { columnsOf, termLength } from "../../model/index-terms.js";
import { indexedBy } from "../../model/indexed-values.js";
import { globalPrefix } from "../../model/key-space.js";
import type { Index, Table } from "../../ring/cluster-map.js";
import { type Position, PREFIX_BYTES, type Span, TABLE_ID_BYTES, tablePrefix } from "../../ring/position.js";
import { readOperation } from "../session/dispatch.js";
import type { Session } from "../session/session.js";
import { ListingStats, type Row } from "./listing.js";
import { MAX_CHECKS } from "./matches.js";
import { batchesOf, dropped, indexDropped } from "./pages.js";

/** The places of an item's entries: a hash, a term, and the item. */
export function placesInIndex(
  index: Index,
  position: Position,
  documents: readonly (Document | undefined)[],
): string[] {
  const item = position.slice(TABLE_ID_BYTES);
  return Array.from(
    indexedBy(index, documents).terms,
    (term) => globalPrefix(index, term).slice(TABLE_ID_BYTES) + term + item,
  );
}

/** A row for each entry within `places` that its item, read as a get would read it, still has. */
export async function* rowsOfIndex(
  session: Session,
  table: Table,
  index: Index,
  places: Span,
  wanted: number,
): AsyncGenerator<{ readonly rows: readonly Row[] }> {
  const entries = session.map.tables.find(({ id }) => id === index.id);
  if (!entries) throw indexDropped(index.field);
  const read = (place: string): Promise<Row[]> => {
    const entry = place.slice(PREFIX_BYTES - TABLE_ID_BYTES);
    const position = tablePrefix(table.id) + entry.slice(termLength(columnsOf(index), entry));
    return readOperation(session, table, position, { quorum: undefined, sloppy: false }, (reading) =>
      placesInIndex(index, position, reading.contents.map(documentIn)).includes(place)
        ? [{ place, position, reading }]
        : [],
    ).run(() => Promise.reject(dropped(table)));
  };
  const lanes = { session, table: entries, prefixes: [tablePrefix(index.id)], places, stats: new ListingStats() };
  const size = Math.min(wanted, MAX_CHECKS);
  for await (const { rows } of batchesOf({ ...lanes, reverse: false, quorum: undefined }, undefined, wanted)) {
    for (let at = 0; at < rows.length; at += size) {
      yield { rows: (await Promise.all(rows.slice(at, at + size).map(({ place }) => read(place)))).flat() };
    }
  }
}
