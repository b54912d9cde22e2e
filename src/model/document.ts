// A value seen as a tree, without loss. Conditions, patches, indexes and filters all read this one model.
import { compareDecimals, JsonNumber } from "./decimal.js";

export type Scalar = null | boolean | JsonNumber | string;
/** A `Map`, since an object would move names such as "1" to the front, and give `__proto__` a meaning. */
export type Members = ReadonlyMap<string, Document>;
export type Document = Scalar | readonly Document[] | Members;

/** In the order in which they sort. */
export const SCALAR_TYPES = ["null", "boolean", "number", "string"] as const;
export type ScalarType = (typeof SCALAR_TYPES)[number];

export function isList(document: Document | undefined): document is readonly Document[] {
  return Array.isArray(document);
}

export function isMembers(document: Document | undefined): document is Members {
  return document instanceof Map;
}

export function isScalar(document: Document | undefined): document is Scalar {
  return document !== undefined && !isList(document) && !isMembers(document);
}

export function typeOf(document: Scalar): ScalarType;
export function typeOf(document: Document): ScalarType | "array" | "object";
export function typeOf(document: Document): ScalarType | "array" | "object" {
  if (typeof document === "string") return "string";
  if (document instanceof JsonNumber) return "number";
  if (typeof document === "boolean") return "boolean";
  if (document === null) return "null";
  return isList(document) ? "array" : "object";
}

/** The one total order: null, false, true, numbers by their exact value, then strings by their UTF-8. */
export function compareScalars(a: Scalar, b: Scalar): number {
  if (typeof a === "string" && typeof b === "string") return compareText(a, b);
  if (a instanceof JsonNumber && b instanceof JsonNumber) return compareDecimals(a, b);
  const byType = SCALAR_TYPES.indexOf(typeOf(a)) - SCALAR_TYPES.indexOf(typeOf(b));
  return byType || Number(a === true) - Number(b === true);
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
