import { MAX_PAGE_BYTES, MAX_PAGE_ITEMS } from "../base/limits.js";
import type { StoredItem } from "../model/record.js";
import { remainderOf, type Span, successor } from "../ring/position.js";
import type { Records } from "./records.js";

export interface StoredPage {
  readonly items: readonly StoredItem[];
  /** The part of the span of which the page is all. */
  readonly covered: Span;
}

export function pageOf(store: Records, span: Span, limit = MAX_PAGE_ITEMS, reverse = false): StoredPage {
  const items = store.scan(span, { limit: Math.min(limit, MAX_PAGE_ITEMS), maxBytes: MAX_PAGE_BYTES, reverse });
  const last = items.at(-1)?.position;
  if (last === undefined) return { items, covered: span };
  const covered = reverse ? { start: last, end: span.end } : { start: span.start, end: successor(last) };
  const isWhole = store.scan(remainderOf(span, covered, reverse), { limit: 1 }).length === 0;
  return { items, covered: isWhole ? span : covered };
}
