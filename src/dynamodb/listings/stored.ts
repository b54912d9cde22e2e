// A table's items as their owners send them. Most go into a reply unexamined, and the library's rows would cost more than that.
import { MAX_PAGE_ITEMS } from "../../base/limits.js";
import { ListingStats } from "../../client/listing/listing.js";
import { readPage } from "../../client/listing/pages.js";
import type { Session } from "../../client/session/session.js";
import { TOMBSTONE } from "../../model/content.js";
import { encodeOverwrite, type StoredItem } from "../../model/record.js";
import { NO_STAMP } from "../../model/stamp.js";
import type { Table } from "../../ring/cluster-map.js";
import { isEmpty, remainderOf, type Span } from "../../ring/position.js";

const FIRST_PAGE_ITEMS = 256;

/** A strong table's page has only live items, each as a lone overwrite, whose value runs from here to its end. */
export const VALUE_AT: number = encodeOverwrite(NO_STAMP, TOMBSTONE).length;

export async function* storedRows(
  session: Session,
  table: Table,
  span: Span,
  reverse: boolean,
  wanted: number,
): AsyncGenerator<{ rows: readonly StoredItem[] }> {
  const source = { session, table, quorum: undefined, stats: new ListingStats() };
  // Growing pages get through a long run of tombstones in few requests.
  let limit = Math.min(wanted, FIRST_PAGE_ITEMS);
  for (let left = span; !isEmpty(left); limit = Math.min(limit * 4, MAX_PAGE_ITEMS)) {
    const { start, end } = left;
    const { items, covered } = await readPage(source, {
      start,
      end,
      reverse,
      withDeleted: false,
      counts: false,
      limit,
    });
    left = remainderOf(left, covered, reverse);
    yield { rows: items };
  }
}
