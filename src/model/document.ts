// A value seen as a tree, without loss. Conditions, patches, indexes and filters all read this one model.
import { Binary } from "./binary.js";
import { compareDecimals, JsonNumber } from "./decimal.js";

export type Scalar = null | boolean | JsonNumber | string | Binary;
/** A `Map`, since an object would move names such as "1" to the front, and give `__proto__` a meaning. */
export type Members = ReadonlyMap<string, Document>;
export type Document = Scalar | readonly Document[] | Members | ScalarSet;

/** In the order in which they sort. */
export const SCALAR_TYPES = ["null", "boolean", "number", "string", "binary"] as const;
export type ScalarType = (typeof SCALAR_TYPES)[number];
type SetType = `${"string" | "number" | "binary"}-set`;
export type DocumentType = ScalarType | SetType | "array" | "object";

/** One or more strings, numbers or binaries, all of one type, sorted and distinct. */
export class ScalarSet {
  private constructor(
    readonly type: SetType,
    readonly elements: readonly Scalar[],
  ) {}

  static of(elements: readonly Scalar[]): ScalarSet | undefined {
    return ScalarSet.ofSorted(sortedDistinct(elements));
  }

  /** Nothing, unless the elements are just as a set has them. */
  static ofSorted(elements: readonly Document[]): ScalarSet | undefined {
    const type = typeOf(elements[0] ?? null);
    if (type !== "string" && type !== "number" && type !== "binary") return undefined;
    const isInOrder = (element: Document, at: number): element is Scalar =>
      typeOf(element) === type && (at === 0 || compareScalars(elements[at - 1] as Scalar, element as Scalar) < 0);
    return elements.every(isInOrder) ? new ScalarSet(`${type}-set`, elements) : undefined;
  }

  with(other: ScalarSet): ScalarSet | undefined {
    return ScalarSet.of(this.elements.concat(other.elements));
  }

  without(other: ScalarSet): ScalarSet | undefined {
    return ScalarSet.ofSorted(this.elements.filter((element) => !includesScalar(other.elements, element)));
  }
}

export function isList(document: Document | undefined): document is readonly Document[] {
  return Array.isArray(document);
}

export function isMembers(document: Document | undefined): document is Members {
  return document instanceof Map;
}

export function isScalar(document: Document | undefined): document is Scalar {
  if (typeof document !== "object") return document !== undefined;
  return document === null || document instanceof JsonNumber || document instanceof Binary;
}

export function typeOf(document: Scalar): ScalarType;
export function typeOf(document: Document): DocumentType;
export function typeOf(document: Document): DocumentType {
  if (typeof document === "string") return "string";
  if (document instanceof JsonNumber) return "number";
  if (typeof document === "boolean") return "boolean";
  if (document === null) return "null";
  if (document instanceof Binary) return "binary";
  if (document instanceof ScalarSet) return document.type;
  return isList(document) ? "array" : "object";
}

/** The one total order: null, false, true, numbers by their exact value, strings by their UTF-8, then bytes. */
export function compareScalars(a: Scalar, b: Scalar): number {
  if (typeof a === "string" && typeof b === "string") return compareText(a, b);
  if (a instanceof JsonNumber && b instanceof JsonNumber) return compareDecimals(a, b);
  if (a instanceof Binary && b instanceof Binary) return a.base64 === b.base64 ? 0 : Buffer.compare(a.bytes, b.bytes);
  const byType = SCALAR_TYPES.indexOf(typeOf(a)) - SCALAR_TYPES.indexOf(typeOf(b));
  return byType || Number(a === true) - Number(b === true);
}

export function sortedDistinct(values: readonly Scalar[]): Scalar[] {
  const sorted = values.toSorted(compareScalars);
  return sorted.filter((value, at) => at === 0 || compareScalars(sorted[at - 1] as Scalar, value) !== 0);
}

/** By bisection, since a long array against a long list would otherwise hold the thread. */
export function includesScalar(sorted: readonly Scalar[], value: Scalar): boolean {
  for (let low = 0, high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    const order = compareScalars(value, sorted[middle] as Scalar);
    if (order === 0) return true;
    if (order < 0) high = middle;
    else low = middle + 1;
  }
  return false;
}

function compareText(a: string, b: string): number {
  if (a === b) return 0;
  const shared = Math.min(a.length, b.length);
  let at = 0;
  while (at < shared && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return at === shared ? a.length - b.length : utf8Rank(a.charCodeAt(at)) - utf8Rank(b.charCodeAt(at));
}

/** UTF-16 puts surrogates below U+E000, but the code points that they stand for lie above U+FFFF. */
function utf8Rank(unit: number): number {
  return unit >= 0xd800 && unit < 0xe000 ? unit + 0x10000 : unit;
}
