// The searches of release 0.1.0, which its clients still send. They check every condition themselves.
import { ABOVE_REST } from "../model/index-terms.js";
import type { ElementBounds, IndexWalk } from "../protocol/searches.js";
import { endedText } from "../ring/ordered-bytes.js";
import { overlapOf, type Span, successor, TABLE_ID_BYTES } from "../ring/position.js";

const TEXT_BYTES = 128;
const NUMBER_BYTES = 8;

/** The entries among which are all that have an element within the bounds. */
export function walkWithin({ index, type, from, to }: ElementBounds, within: readonly Span[] = []): IndexWalk {
  const maxBytes = type === "number" ? NUMBER_BYTES : TEXT_BYTES;
  const termOf = (bytes: string): string =>
    type === "number" ? bytes.slice(0, maxBytes) : endedText(bytes.slice(0, maxBytes));
  // A byte more than a term keeps puts a bound just above that term, and so above its entries too.
  const above = (bytes: string): string => termOf(bytes) + (bytes.length > maxBytes ? ABOVE_REST : "");
  let places = { start: type === "number" ? above(from) : termOf(from), end: to === ABOVE_REST ? to : above(to) };
  if (to === successor(from) && within.length > 0) {
    // One term's entries are in the items' order, so one key's lie together.
    const bounds = within.flatMap(({ start, end }) => [start, end]).sort();
    const entryAt = (position = ""): string => termOf(from) + position.slice(TABLE_ID_BYTES);
    places = overlapOf(places, { start: entryAt(bounds[0]), end: entryAt(bounds.at(-1)) });
  }
  return { index, fixed: 0, prefixes: [""], places };
}
