// What an index sees in a value.
import type { Index } from "../ring/cluster-map.js";
import type { Content } from "./content.js";
import { type Document, isScalar, type Scalar, typeOf } from "./document.js";
import { type Column, columnsOf, MISSING_PART, OTHER_PART, partOf } from "./index-terms.js";
import { childOf, elementsAt, valuesAt } from "./path.js";

/** An item's entries are written in one step. A value of 1 MiB could otherwise give 250 MiB of them, and stall a peer. */
const MAX_ENTRIES = 10_000;

/** A value that is not JSON has no fields. */
export function documentOf({ kind, bytes }: Content): unknown {
  try {
    return kind === "json" ? JSON.parse(bytes.toString()) : undefined;
  } catch {
    return undefined;
  }
}

/** A lone surrogate has no UTF-8. It would be indexed as U+FFFD, which is out of its order. */
export function suits({ type }: Column, value: Document): value is Scalar {
  if (typeof value === "string") return type !== "number" && value.isWellFormed();
  return isScalar(value) && (type === undefined || type === typeOf(value));
}

/** The parts for some elements of a column's field. An index with `fields` has a part for a field with none, too. */
export function partsFor(
  column: Column,
  document: Document | undefined,
  elements: readonly Document[],
  maxBytes?: number,
): string[] {
  const parts: string[] = [];
  for (const element of elements) {
    if (suits(column, element)) parts.push(partOf(column, element, maxBytes));
    else if (!column.type) parts.push(OTHER_PART);
  }
  if (parts.length > 0 || column.type) return parts;
  return [valuesAt(document, column.path).length > 0 ? OTHER_PART : MISSING_PART];
}

export interface Indexed {
  /** No two are alike. */
  readonly terms: readonly string[];
  /** Whether some value in the index's fields cannot be found through it. */
  readonly isLeftOut: boolean;
}

/**
 * A term for each combination of the fields' elements. A document without the first field has none. One without a later
 * field must have some, or a search by the earlier fields alone would miss it.
 */
export function indexedBy(index: Index, documents: readonly (Document | undefined)[]): Indexed {
  const term = documents.length === 1 ? loneTerm(columnsOf(index), documents[0]) : undefined;
  if (term !== undefined) return { terms: [term], isLeftOut: false };
  const terms = new Set<string>();
  let isLeftOut = false;
  for (const document of documents) {
    let own = [""];
    for (const column of columnsOf(index)) {
      const elements = elementsAt(document, column.path);
      const isUnfit = (element: Document): boolean =>
        !suits(column, element) && (column.type ? element !== null : isScalar(element));
      const isTooMany = own.length * elements.length > MAX_ENTRIES;
      isLeftOut ||= isTooMany || elements.some(isUnfit);
      const parts = isTooMany ? [] : partsFor(column, document, elements, column.maxBytes);
      if (own[0] === "") own = !column.type && parts[0] === MISSING_PART ? [] : parts;
      else own = own.flatMap((term) => parts.map((part) => term + part));
      if (own.length === 0) break;
    }
    for (const term of own) terms.add(term);
  }
  return { terms: [...terms], isLeftOut };
}

/** Most items have one suitable value in each field, and so need no combinations. */
function loneTerm(columns: readonly Column[], document: Document | undefined): string | undefined {
  let term = "";
  for (const column of columns) {
    let value = document;
    for (const step of column.path) value = childOf(value, step);
    if (value === undefined || !suits(column, value)) return undefined;
    term += partOf(column, value, column.maxBytes);
  }
  return term;
}
