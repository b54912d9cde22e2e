import type { Parts } from "../forwarding/parts.js";
import { DERIVED_SPAN, PROMISE_SPAN, TABLES_SPAN } from "../model/key-space.js";
import { type Range, rangesOf } from "../ring/cluster-map.js";
import { partsOutside, type Span } from "../ring/position.js";
import { keepersOf } from "../ring/recovery-edits.js";
import { END_OF_SPACE } from "../storage/entry.js";

/** A part of a lost span that is all mended in one way. */
export interface LostPiece extends Span {
  /** Present if it lies in a range that this peer has a copy of. */
  readonly range?: Range;
}

/** All that this peer has lost, in stages. Promises and entries come before the items that need them, and unused space last. */
export function lostPieces({ self, maps, store: { damage } }: Pick<Parts, "self" | "maps" | "store">): LostPiece[][] {
  const kept = rangesOf(maps.current).filter((range) => keepersOf(range).includes(self));
  kept.sort((a, b) => (a.start < b.start ? -1 : 1));
  const own = [{ start: PROMISE_SPAN.start, end: END_OF_SPACE }, DERIVED_SPAN];
  return [
    own.flatMap((span) => damage.within(span)),
    kept.flatMap((range) => damage.within(range).map((loss) => ({ ...loss, range }))),
    partsOutside(TABLES_SPAN, kept).flatMap((span) => damage.within(span)),
  ];
}
