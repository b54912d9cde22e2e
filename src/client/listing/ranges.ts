// `query` and `scan`: listings of what lies between two bounds.
import { invalid } from "../../base/errors.js";
import { checkKeyBytes } from "../../base/limits.js";
import type { Table } from "../../ring/cluster-map.js";
import { ABOVE_SORT_KEYS, keyAt, type SortKey, sortBytes, startsOfKey } from "../../ring/keys.js";
import { ABOVE_TEXT, shifted, textBytes, utf8Of } from "../../ring/ordered-bytes.js";
import { contains, overlapOf, positionAtHash, type Span, successor, tablePrefix } from "../../ring/position.js";
import type { CallOptions } from "../options.js";
import type { Session } from "../session/session.js";
import { countAtPeer, countLanes } from "./counts.js";
import type { Source } from "./listing.js";
import { batchesOf, type Lanes } from "./pages.js";

export interface ListOptions extends CallOptions {
  /** How many items in all. */
  readonly limit?: number | undefined;
  /** From an earlier listing of the same query. */
  readonly cursor?: string | undefined;
  readonly r?: number | undefined;
  /** Gives the stored bytes, undecoded. */
  readonly raw?: boolean | undefined;
}

/** `from` is included and `to` is not, in either direction. */
export interface BoundOptions<Bound> extends ListOptions {
  readonly from?: Bound | undefined;
  readonly to?: Bound | undefined;
  readonly prefix?: string | undefined;
  readonly reverse?: boolean | undefined;
}

export type QueryOptions = BoundOptions<SortKey>;
export type ScanOptions = BoundOptions<string>;

export function querySource(session: Session, table: Table, key: string, options: QueryOptions): Source {
  if (!table.options.sort) {
    throw invalid(`query needs a table with a sort key, and ${table.name} has none: use get or scan`);
  }
  if (options.prefix !== undefined && table.options.sort === "number") {
    throw invalid(`The sort key of ${table.name} is a number, which has no prefix: use from and to`);
  }
  const places = placesOf(options, (sort) => sortBytes(table, sort));
  return sourceOf({ session, table, prefixes: startsOfKey(table, key), places }, options, "");
}

export function scanSource(session: Session, table: Table, options: ScanOptions): Source {
  const { ordered, sort } = table.options;
  const keyBytes = (key: SortKey): string => {
    const bytes = textBytes(key as string, "bound of a scan");
    if (bytes !== "") checkKeyBytes(bytes.length);
    return ordered && sort ? shifted(bytes) : bytes;
  };
  const keys = placesOf(options, keyBytes);
  if (ordered) return sourceOf({ session, table, prefixes: [positionAtHash(table.id, 0)], places: keys }, options, "");

  // Hashing has scattered any run of keys, so every range is read and the bounds are a filter.
  const places = { start: "\0\0\0\0", end: ABOVE_SORT_KEYS };
  const whole = sourceOf({ session, table, prefixes: [tablePrefix(table.id)], places }, options, JSON.stringify(keys));
  if (keys.start === "" && keys.end === ABOVE_SORT_KEYS) return whole;
  const { from, to, prefix, reverse, r } = options;
  const source: Source = {
    ...whole,
    count: (resumeAt, limit, stats) =>
      countAtPeer(session, source, { options: { from, to, prefix, reverse, r }, resumeAt }, limit, stats),
    async *batches(resumeAt, _wanted, stats) {
      for await (const batch of whole.batches(resumeAt, Number.POSITIVE_INFINITY, stats)) {
        yield { ...batch, rows: batch.rows.filter((row) => contains(keys, utf8Of(keyAt(table, row.position).key))) };
      }
    },
  };
  return source;
}

function placesOf({ from, to, prefix }: QueryOptions, encode: (bound: SortKey) => string): Span {
  const bounds = {
    start: from === undefined ? "" : encode(from),
    end: to === undefined ? ABOVE_SORT_KEYS : encode(to),
  };
  return prefix === undefined ? bounds : overlapOf(bounds, { start: encode(prefix), end: encode(prefix) + ABOVE_TEXT });
}

function sourceOf(where: Omit<Lanes, "reverse" | "quorum" | "stats">, options: QueryOptions, filter: string): Source {
  const { session, table, prefixes, places } = where;
  const { reverse = false, r: quorum } = options;
  return {
    table,
    identity: JSON.stringify([session.map.cluster, prefixes, places, reverse, filter]),
    after: (place) => (reverse ? place : successor(place)),
    batches: (resumeAt, wanted, stats) => batchesOf({ ...where, reverse, quorum, stats }, resumeAt, wanted),
    count: (resumeAt, limit, stats) => countLanes({ ...where, reverse, quorum, stats }, resumeAt, limit),
  };
}
