// Finding deleted and expired records by the store's range digests, without reading the Merkle leaves that have none.
import { nextTurn } from "../base/clock.js";
import { MAX_PAGE_ITEMS } from "../base/limits.js";
import type { Parts } from "../forwarding/parts.js";
import type { StoredItem } from "../model/record.js";
import { piecesOf, type Span } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import type { Summary } from "../storage/range-digest.js";

type Needs = Pick<Parts, "store" | "clock">;

/** A summary reads the leaves in which something has expired, so one turn of the event loop gets only this many. */
const SLICE_ITEMS = 4 * MAX_PAGE_ITEMS;
const SMALLEST_SLICE_ITEMS = 256;

/** Whether the span is small enough to judge at one look, and has nothing dead. */
export function isPlainlyLive({ store }: Needs, span: Span, now: number): boolean {
  return store.totals(span).count <= SMALLEST_SLICE_ITEMS && store.summarize(span, now).dead === 0;
}

export async function* summariesOf(parts: Needs, span: Span, now: number): AsyncGenerator<[Span, Summary]> {
  await parts.store.counted;
  for (const slice of slicesOf(parts, span, SLICE_ITEMS)) {
    for (const piece of parts.store.isSlow ? slicesOf(parts, slice, SMALLEST_SLICE_ITEMS) : [slice]) {
      if (parts.store.isTurnSpent) await parts.store.freshTurn();
      yield [piece, parts.store.summarize(piece, now)];
    }
    await nextTurn(parts.clock);
  }
}

/** Pages that include every record that is dead at `now`. */
export async function* pagesWithDead(parts: Needs, span: Span, now: number): AsyncGenerator<readonly StoredItem[]> {
  for await (const [slice, { dead }] of summariesOf(parts, span, now)) {
    for (const piece of dead > 0 ? slicesOf(parts, slice, SMALLEST_SLICE_ITEMS) : []) {
      if (parts.store.isTurnSpent) await parts.store.freshTurn();
      if (parts.store.summarize(piece, now).dead === 0) continue;
      for (let start = piece.start; start < piece.end; await nextTurn(parts.clock)) {
        if (parts.store.isTurnSpent) await parts.store.freshTurn();
        const { items, covered } = pageOf(parts.store, { start, end: piece.end });
        yield items;
        start = covered.end;
      }
    }
  }
}

function slicesOf({ store }: Needs, span: Span, items: number): Span[] {
  const { count } = store.totals(span);
  return count === 0 ? [] : piecesOf(span, store.divide(span, Math.ceil(count / items)));
}
