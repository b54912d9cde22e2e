// Listings for ways in where everything is text: a command line, or a URL.
import { invalid } from "../../base/errors.js";
import type { SortKey } from "../../ring/keys.js";
import type { CallOptions } from "../options.js";
import type { Table } from "../table.js";
import type { Listing } from "./listing.js";
import type { ScanOptions } from "./ranges.js";

export interface TextualQuery extends Omit<ScanOptions, "raw"> {
  readonly key?: string | undefined;
  /** Conditions such as `price<900`. */
  readonly where?: readonly string[] | undefined;
  readonly orderBy?: string | undefined;
}

/** A `find` if there are conditions or an order, else a `query` if there is a key, else a `scan`. */
export async function listingOf(table: Table, wish: TextualQuery & CallOptions): Promise<Listing<unknown>> {
  const { key, where, orderBy, ...options } = wish;
  if (where || orderBy !== undefined) {
    const { from, to, prefix, ...rest } = options;
    if ((from ?? to ?? prefix) === undefined)
      return table.find(where ?? [], { ...rest, orderBy, ...(key !== undefined && { key }) });
    throw invalid("from, to and prefix do not go with where or orderBy: write a bound as price<900");
  }
  if (key === undefined) return table.scan(options);
  const bound = async (text: string | undefined): Promise<SortKey | undefined> =>
    text === undefined ? undefined : table.parseSort(text);
  return table.query(key, { ...options, from: await bound(options.from), to: await bound(options.to) });
}
