// A walk goes through places up or down. Where it stands is an _edge_: what is left lies from there up, or below there.
import { type Span, successor } from "../ring/position.js";

export function inOrder(reverse: boolean): (a: string, b: string) => number {
  return (a, b) => (a === b ? 0 : a < b === reverse ? 1 : -1);
}

/** Whether a walk has passed the place. With no edge, it has finished. */
export function isPassed(place: string, edge: string | undefined, reverse: boolean): boolean {
  return edge === undefined || place < edge !== reverse;
}

/** Whether the place lies in the stretch between two edges. With no `from`, that starts where the walk does. */
export function isBetween(
  place: string,
  from: string | undefined,
  next: string | undefined,
  reverse: boolean,
): boolean {
  return (from === undefined || !isPassed(place, from, reverse)) && isPassed(place, next, reverse);
}

export function edgeBefore(place: string, reverse: boolean): string {
  return reverse ? successor(place) : place;
}

export function edgeAfter(place: string, reverse: boolean): string {
  return reverse ? place : successor(place);
}

export function startOf({ start, end }: Span, reverse: boolean): string {
  return reverse ? end : start;
}

/** What is left of the places. With no edge, the walk has not begun. */
export function placesLeft(places: Span, edge: string | undefined, reverse: boolean): Span {
  if (edge === undefined) return places;
  if (reverse) return edge < places.end ? { start: places.start, end: edge } : places;
  return edge > places.start ? { start: edge, end: places.end } : places;
}
