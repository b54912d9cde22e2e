// What `if` and `find` ask of a document. `where.ts` compiles it from what users write.
import { compareScalars, type Document, isScalar, type Scalar, typeOf } from "./document.js";
import { elementsAt, type Path, valuesAt } from "./path.js";

export interface Bound {
  readonly value: Scalar;
  readonly inclusive: boolean;
}

/** A test of one field. Where the field is an array, one of its elements must pass. */
export type FieldTest = { readonly path: Path } & (
  | /** Equals one of the values, which are sorted and distinct. */ {
      readonly kind: "in";
      readonly values: readonly Scalar[];
    }
  | /** Has the bounds' type, and lies between them. At least one is given. */ {
      readonly kind: "range";
      readonly lower: Bound | undefined;
      readonly upper: Bound | undefined;
    }
  | { readonly kind: "prefix"; readonly prefix: string }
  | /** Is there, even as null or an empty array. */ { readonly kind: "exists" }
);

export type Condition =
  | FieldTest
  | { readonly kind: "not"; readonly condition: Condition }
  | { readonly kind: "all"; readonly conditions: readonly Condition[] };

/** The most field tests in one condition. */
export const MAX_TESTS = 32;
export const MAX_IN_VALUES = 1000;

/** An absent item, and a value that is not JSON, is `undefined`: it has no fields. */
export function holds(condition: Condition, document: Document | undefined): boolean {
  switch (condition.kind) {
    case "all":
      return condition.conditions.every((part) => holds(part, document));
    case "not":
      return !holds(condition.condition, document);
    case "exists":
      return valuesAt(document, condition.path).length > 0;
    default:
      return elementsAt(document, condition.path).some((element) => passes(condition, element));
  }
}

/** Whether one element of the field passes the test. */
export function passes(test: FieldTest, element: Document): boolean {
  switch (test.kind) {
    case "exists":
      return true;
    case "prefix":
      return typeof element === "string" && element.startsWith(test.prefix);
    case "in":
      return isScalar(element) && includes(test.values, element);
    case "range":
      return isScalar(element) && isInside(element, test.lower, 1) && isInside(element, test.upper, -1);
  }
}

/** The conditions that must all hold. */
export function conjunctsOf(condition: Condition): readonly Condition[] {
  return condition.kind === "all" ? condition.conditions : [condition];
}

export function sortedDistinct(values: readonly Scalar[]): Scalar[] {
  const sorted = values.toSorted(compareScalars);
  return sorted.filter((value, at) => at === 0 || compareScalars(sorted[at - 1] as Scalar, value) !== 0);
}

function isInside(value: Scalar, bound: Bound | undefined, side: 1 | -1): boolean {
  if (!bound) return true;
  if (typeOf(value) !== typeOf(bound.value)) return false;
  const lead = side * compareScalars(value, bound.value);
  return lead > 0 || (lead === 0 && bound.inclusive);
}

/** By bisection, since a long array against a long list would otherwise hold the thread. */
function includes(sorted: readonly Scalar[], value: Scalar): boolean {
  for (let low = 0, high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    const order = compareScalars(value, sorted[middle] as Scalar);
    if (order === 0) return true;
    if (order < 0) high = middle;
    else low = middle + 1;
  }
  return false;
}
