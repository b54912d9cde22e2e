import { MAX_PAGE_BYTES, MAX_PAGE_ITEMS } from "../base/limits.js";
import type { StoredItem } from "../model/record.js";
import type { Span } from "../ring/position.js";
import type { Records } from "./records.js";
import { upTo } from "./scan.js";

export interface StoredPage {
  readonly items: readonly StoredItem[];
  /** The part of the span of which the page is all. */
  readonly covered: Span;
}

export function pageOf(store: Records, span: Span, limit = MAX_PAGE_ITEMS, reverse = false): StoredPage {
  const most = Math.min(limit, MAX_PAGE_ITEMS);
  // One item more tells whether the page ends the span, for far less than a second scan would cost.
  const { items, seen } = store.collect(span, { limit: most + 1, maxBytes: MAX_PAGE_BYTES, reverse });
  if (items.length <= most) return { items, covered: seen };
  items.pop();
  return { items, covered: upTo(span, (items.at(-1) as StoredItem).position, reverse) };
}
