// What an index sees in a value, and what a search asks of it.
import type { Index } from "../ring/cluster-map.js";
import { ABOVE_TEXT, endedText, numberBytes, utf8Of } from "../ring/ordered-bytes.js";
import type { Span } from "../ring/position.js";
import type { Content } from "./content.js";

/** Longer text is indexed by its beginning. Every candidate is checked against the item, so results stay exact. */
const MAX_TERM_BYTES = 128;
const NUMBER_BYTES = 8;

type Field = Pick<Index, "field" | "type">;

/** Some element of the field lies in [from, to). Both are ordered bytes, as `elementsOf` gives them. */
export interface Condition extends Field {
  /** The id of the field's index. */
  readonly index: number;
  readonly from: string;
  readonly to: string;
}

export const ABOVE_ELEMENTS = ABOVE_TEXT.repeat(NUMBER_BYTES + 1);

/** An item is named by its hash and then its key, which is text. */
const ABOVE_ITEMS = ABOVE_TEXT.repeat(5);

export function elementBytes(value: string | number): string {
  return typeof value === "number" ? numberBytes(value) : utf8Of(value);
}

export function isEquality({ from, to }: Condition): boolean {
  return to === `${from}\0`;
}

/** A value that is not JSON has no fields. */
export function documentOf({ kind, bytes }: Content): unknown {
  try {
    return kind === "json" ? JSON.parse(bytes.toString()) : undefined;
  } catch {
    return undefined;
  }
}

/** The values at a dotted path, as ordered bytes. An array on the way, or at the end, gives one for each element. */
export function elementsOf(document: unknown, { field, type }: Field): { elements: string[]; hasOtherType: boolean } {
  // Loops, since every write runs this and `flatMap` is slow.
  let found: readonly unknown[] = Array.isArray(document) ? document : [document];
  for (const name of field.split(".")) {
    const inside: unknown[] = [];
    for (const value of found) {
      if (typeof value !== "object" || value === null || Array.isArray(value) || !Object.hasOwn(value, name)) continue;
      const member = (value as Record<string, unknown>)[name];
      if (Array.isArray(member)) for (const element of member) inside.push(element);
      else inside.push(member);
    }
    found = inside;
  }
  const elements: string[] = [];
  let hasOtherType = false;
  for (const value of found) {
    if (isOfType(value, type)) elements.push(elementBytes(value));
    else hasOtherType ||= value !== null;
  }
  return { elements, hasOtherType };
}

/** A lone surrogate has no UTF-8. It would be indexed as U+FFFD, and then found by a search that it does not match. */
export function isOfType(value: unknown, type: Index["type"]): value is string | number {
  return typeof value === type && (typeof value === "string" ? value.isWellFormed() : !Number.isNaN(value));
}

/** A term is an indexed element as it appears in an entry's position, where the item's position follows it. */
export function termOf(element: string, type: Index["type"]): string {
  return type === "number" ? element : endedText(element.slice(0, MAX_TERM_BYTES));
}

export function termAtStartOf(entry: string, type: Index["type"]): string {
  return entry.slice(0, type === "number" ? NUMBER_BYTES : entry.indexOf("\0") + 1);
}

/** The entries, each a term and then an item, among which are all that meet the condition. */
export function entrySpanOf({ type, from, to }: Condition): Span {
  if (type === "number") {
    // A ninth byte makes a bound "just above" its number, and so above that number's entries too.
    const bound = (bytes: string): string =>
      bytes.length > NUMBER_BYTES ? bytes.slice(0, NUMBER_BYTES) + ABOVE_ITEMS : bytes;
    return { start: bound(from), end: bound(to) };
  }
  const isCut = to.length > MAX_TERM_BYTES;
  return { start: termOf(from, type), end: to === ABOVE_ELEMENTS ? to : termOf(to, type) + (isCut ? ABOVE_ITEMS : "") };
}

/**
 * The lowest term by which `driver` finds these documents, if one of them meets every condition. An item is listed
 * under that term alone, so an array with several matching elements does not list it twice.
 */
export function lowestMatch(
  documents: readonly unknown[],
  conditions: readonly Condition[],
  driver: Condition,
): string | undefined {
  const meeting = (document: unknown, condition: Condition): string[] =>
    elementsOf(document, condition).elements.filter((element) => condition.from <= element && element < condition.to);
  let lowest: string | undefined;
  for (const document of documents) {
    if (!conditions.every((condition) => condition === driver || meeting(document, condition).length > 0)) continue;
    for (const element of meeting(document, driver)) if (lowest === undefined || element < lowest) lowest = element;
  }
  return lowest === undefined ? undefined : termOf(lowest, driver.type);
}
