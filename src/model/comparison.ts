// A test of whole values. Unlike a field test, it does not look inside an array unless it is asked to.
import { Binary } from "./binary.js";
import {
  compareScalars,
  type Document,
  includesScalar,
  isList,
  isMembers,
  isScalar,
  ScalarSet,
  typeOf,
} from "./document.js";
import { compute, Fault, type Formula } from "./formula.js";

/**
 * Sent as an index here. Each tests the first operand against the rest: `=` holds if it equals any of them, and `type`
 * takes a name that `typeOf` gives.
 */
export const OPERATORS = ["=", "<", "<=", ">", ">=", "between", "begins-with", "contains", "type", "defined"] as const;
export type Operator = (typeof OPERATORS)[number];

export interface Comparison {
  readonly kind: "compare";
  readonly operator: Operator;
  readonly operands: readonly Formula[];
}

/** False if an operand is missing, or has a type that the operator does not take. */
export function compares({ operator, operands }: Comparison, document: Document | undefined): boolean {
  const left = compute(operands[0], document);
  if (left instanceof Fault) return false;
  if (operator === "defined") return true;
  if (operator === "=") return operands.some((operand, at) => at > 0 && isEqual(left, compute(operand, document)));
  const right = compute(operands[1], document);
  if (right instanceof Fault) return false;
  switch (operator) {
    case "<":
      return orderOf(left, right) < 0;
    case "<=":
      return orderOf(left, right) <= 0;
    case ">":
      return orderOf(left, right) > 0;
    case ">=":
      return orderOf(left, right) >= 0;
    case "between":
      return orderOf(left, right) >= 0 && orderOf(left, compute(operands[2], document)) <= 0;
    case "begins-with":
      return beginsWith(left, right);
    case "contains":
      return contains(left, right);
    case "type":
      return typeOf(left) === right;
  }
}

/** `NaN` unless both are numbers, both strings or both binary. */
export function orderOf(a: Document, b: Document | Fault): number {
  if (b instanceof Fault || !isScalar(a) || !isScalar(b) || a === null || typeof a === "boolean") return Number.NaN;
  return typeOf(a) === typeOf(b) ? compareScalars(a, b) : Number.NaN;
}

export function beginsWith(value: Document, prefix: Document): boolean {
  if (typeof value === "string") return typeof prefix === "string" && value.startsWith(prefix);
  if (!(value instanceof Binary && prefix instanceof Binary)) return false;
  return value.bytes.subarray(0, prefix.length).equals(prefix.bytes);
}

function contains(whole: Document, part: Document): boolean {
  if (typeof whole === "string") return typeof part === "string" && whole.includes(part);
  if (whole instanceof Binary) return part instanceof Binary && whole.bytes.includes(part.bytes);
  if (whole instanceof ScalarSet) return isScalar(part) && includesScalar(whole.elements, part);
  return isList(whole) && whole.some((element) => isEqual(element, part));
}

/** The order of an object's members does not count. It does not recurse, since a value may be nested to any depth. */
function isEqual(first: Document, second: Document | Fault): boolean {
  if (second instanceof Fault) return false;
  if (isScalar(first)) return isScalar(second) && compareScalars(first, second) === 0;
  const pairs: [Document, Document | undefined][] = [[first, second]];
  for (let pair = pairs.pop(); pair; pair = pairs.pop()) {
    const [a, b] = pair;
    if (isMembers(a) && isMembers(b) && a.size === b.size) {
      for (const [name, value] of a) pairs.push([value, b.get(name)]);
    } else if (isList(a) && isList(b) && a.length === b.length) {
      for (const [at, value] of a.entries()) pairs.push([value, b[at]]);
    } else if (a instanceof ScalarSet && b instanceof ScalarSet) pairs.push([a.elements, b.elements]);
    else if (!isScalar(a) || !isScalar(b) || compareScalars(a, b) !== 0) return false;
  }
  return true;
}
