// What `if` and `find` ask of a document. `where.ts` compiles it from what users write.
import { type Comparison, compares } from "./comparison.js";
import { compareScalars, type Document, includesScalar, isScalar, type Scalar, typeOf } from "./document.js";
import { elementsAt, type Path, valuesAt } from "./path.js";

export interface Bound {
  readonly value: Scalar;
  readonly inclusive: boolean;
}

/** A test of one field. Where the field is an array or a set, one of its elements must pass. */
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
  | Comparison
  | { readonly kind: "not"; readonly condition: Condition }
  | { readonly kind: "all" | "any"; readonly conditions: readonly Condition[] };

/** The most field tests in one condition. */
export const MAX_TESTS = 32;
export const MAX_IN_VALUES = 1000;

/** An absent item, and a value that is not JSON, is `undefined`: it has no fields. */
export function holds(condition: Condition, document: Document | undefined): boolean {
  switch (condition.kind) {
    case "all":
      return condition.conditions.every((part) => holds(part, document));
    case "any":
      return condition.conditions.some((part) => holds(part, document));
    case "compare":
      return compares(condition, document);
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
      return isScalar(element) && includesScalar(test.values, element);
    case "range":
      return isScalar(element) && isInside(element, test.lower, 1) && isInside(element, test.upper, -1);
  }
}

/** The conditions that must all hold. */
export function conjunctsOf(condition: Condition): readonly Condition[] {
  return condition.kind === "all" ? condition.conditions : [condition];
}

function isInside(value: Scalar, bound: Bound | undefined, side: 1 | -1): boolean {
  if (!bound) return true;
  if (typeOf(value) !== typeOf(bound.value)) return false;
  const lead = side * compareScalars(value, bound.value);
  return lead > 0 || (lead === 0 && bound.inclusive);
}
