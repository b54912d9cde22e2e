// The planner knows how much a range holds through these two functions alone.
import { HASH_SPACE, hashOf, type Position, positionAtHash, type Span, tableIdOf } from "./position.js";

/** The fraction of its table that a span holds. A span that lies inside one hash weighs nothing. */
export function weigh({ start, end }: Span): number {
  return tableIdOf(end) - tableIdOf(start) + (hashOf(end) - hashOf(start)) / HASH_SPACE;
}

/** Where to cut so that the first part has this weight, or as near as leaves some weight on both sides. */
export function cutAt(span: Span, weight: number): Position | undefined {
  const hashes = weigh(span) * HASH_SPACE;
  if (hashes < 2) return undefined;
  const offset = Math.max(1, Math.min(hashes - 1, Math.round(weight * HASH_SPACE)));
  return positionAtHash(tableIdOf(span.start), hashOf(span.start) + offset);
}
