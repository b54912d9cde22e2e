// How one index can serve a `find`: which of its entries to walk, and where an item stands among them.
import { type Bound, type Condition, conjunctsOf, type FieldTest, passes } from "../../model/condition.js";
import type { Document, Scalar } from "../../model/document.js";
import { ABOVE_REST, type Column, columnsOf, MISSING_PART, partOf, TAGS, tieAt } from "../../model/index-terms.js";
import { partsFor, suits } from "../../model/indexed-values.js";
import { elementsAt, type Path } from "../../model/path.js";
import { MAX_LANES } from "../../protocol/searches.js";
import type { Index } from "../../ring/cluster-map.js";
import { ABOVE_TEXT } from "../../ring/ordered-bytes.js";
import type { Span } from "../../ring/position.js";
import { isSamePath, operandsOf, testsOn } from "./conditions.js";

/** The index's leading fields are _fixed_, each to one value or a few. Every combination of those values is a lane. */
export interface Walk {
  readonly index: Index;
  readonly fixed: number;
  /** What each lane's terms begin with. */
  readonly prefixes: readonly string[];
  /** The other fields, which order the entries of all lanes. */
  readonly columns: readonly Column[];
  /** The condition that bounds the first of those. */
  readonly bound: FieldTest | undefined;
  /** What follows a prefix in the entries to walk. */
  readonly places: Span;
  /** Whether some condition is left for a filter. */
  readonly filters: boolean;
}

const EVERY_PLACE: Span = { start: "", end: ABOVE_REST };

/** None unless the index narrows the search and, where an order is asked for, gives that order. */
export function walkOf(index: Index, condition: Condition, orderBy: Path | undefined): Walk | undefined {
  const all = columnsOf(index);
  let prefixes = [""];
  let fixed = 0;
  for (const column of all) {
    const parts = fixedParts(column, condition, fixed === 0);
    const isOrder = orderBy !== undefined && isSamePath(column.path, orderBy);
    if (!parts || isOrder || prefixes.length * parts.length > MAX_LANES) break;
    prefixes = prefixes.flatMap((prefix) => parts.map((part) => prefix + part));
    fixed++;
  }
  const columns = all.slice(fixed);
  const [first] = columns;
  const bound = first && narrowestTest(first, condition);
  if (orderBy && !(first && isSamePath(first.path, orderBy))) return undefined;
  // An item without the first field has no entry. Unless a condition rules such items out, the walk would miss them.
  if (fixed === 0 && (!bound || index.global === "hashed")) return undefined;
  const used = fixed + (bound && bound.kind !== "in" ? 1 : 0);
  const places = first && bound ? entrySpanOf(first, spanOf(first, bound)) : EVERY_PLACE;
  return { index, fixed, prefixes, columns, bound, places, filters: used < conjunctsOf(condition).length };
}

/**
 * The parts of the first term that the walk meets for a document that matches. An item is listed there alone, so an
 * array with several matching elements does not list it twice. `isExact` leaves long parts uncut.
 */
export function firstTermOf(
  { columns, bound }: Pick<Walk, "columns" | "bound">,
  document: Document | undefined,
  reverse: boolean,
  isExact: boolean,
): string | undefined {
  let term = "";
  for (let at = 0; at < columns.length; at++) {
    const column = columns[at] as Column;
    let elements = elementsAt(document, column.path);
    if (at === 0 && bound) elements = elements.filter((element) => passes(bound, element));
    const parts = partsFor(column, document, elements, isExact ? undefined : column.maxBytes);
    if (parts.length === 0) return undefined;
    term += parts.reduce((best, part) => (part < best !== reverse ? part : best));
  }
  return term;
}

function fixedParts(column: Column, condition: Condition, isFirst: boolean): string[] | undefined {
  const test = narrowestTest(column, condition);
  if (test?.kind === "in") return [...new Set(test.values.map((value) => partOf(column, value, column.maxBytes)))];
  const isMissing = conjunctsOf(condition).some(
    (one) => one.kind === "not" && one.condition.kind === "exists" && isSamePath(one.condition.path, column.path),
  );
  // An item without the first field has no entry.
  return isMissing && !isFirst ? [MISSING_PART] : undefined;
}

/** Different elements of an array may pass different tests, so just one of them can narrow the walk. */
function narrowestTest(column: Column, condition: Condition): FieldTest | undefined {
  const width = (test: FieldTest): number =>
    test.kind === "in" ? test.values.length : MAX_LANES + (test.kind === "exists" ? 2 : 1);
  const isHeld = (test: FieldTest): boolean =>
    test.kind === "exists" ? !column.type : operandsOf(test).every((operand) => suits(column, operand));
  return testsOn(condition, column.path)
    .filter(isHeld)
    .sort((a, b) => width(a) - width(b))[0];
}

/** In exact places. */
function spanOf(column: Column, test: FieldTest): Span {
  const before = (value: Scalar): string => partOf(column, value);
  const after = (value: Scalar): string => before(value) + ABOVE_REST;
  if (test.kind === "exists") return { start: TAGS.null, end: ABOVE_REST };
  if (test.kind === "in") return { start: before(test.values[0] ?? null), end: after(test.values.at(-1) ?? null) };
  if (test.kind === "prefix") {
    const start = before(test.prefix).slice(0, -1);
    return { start, end: start + ABOVE_TEXT };
  }
  const { lower, upper } = test;
  const tag = column.type ? "" : before(operandsOf(test)[0] ?? null).charAt(0);
  // A typed index holds doubles. Beyond 2^53 neighbouring integers share one, so a bound's own may be that of a match.
  const takesIn = ({ inclusive, value }: Bound): boolean =>
    inclusive || (column.type === "number" && Math.abs(Number(String(value))) > Number.MAX_SAFE_INTEGER);
  return {
    start: lower ? (takesIn(lower) ? before : after)(lower.value) : tag,
    end: upper ? (takesIn(upper) ? after : before)(upper.value) : tag + ABOVE_REST,
  };
}

/** A bound that is longer than an entry's part takes in its whole tie. */
function entrySpanOf(column: Column, { start, end }: Span): Span {
  const last = tieAt([column], end);
  return { start: tieAt([column], start) ?? start, end: last === undefined ? end : last + ABOVE_TEXT };
}
