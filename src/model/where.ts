// Compiles the conditions that users write, for `find` and for `if`.
import { invalid } from "../base/errors.js";
import {
  type Bound,
  type Condition,
  conjunctsOf,
  type FieldTest,
  MAX_IN_VALUES,
  MAX_TESTS,
  passes,
} from "./condition.js";
import { compareScalars, sortedDistinct, typeOf } from "./document.js";
import { type Path, parsePath } from "./path.js";
import { isBinaryOperand, isPlainObject, type Operand, scalarOf } from "./where-operands.js";
import { ALTERNATIVES, type Comparison, type FieldTypes, parseComparison } from "./where-text.js";

export { isPlainObject, type Operand };

/** All that are given must hold. In an array, one element must meet all of `gt`, `gte`, `lt` and `lte`. */
export interface Operators {
  readonly eq?: Operand;
  /** Also holds if the field is missing. */
  readonly ne?: Operand;
  readonly in?: readonly Operand[];
  readonly gt?: Operand;
  readonly gte?: Operand;
  readonly lt?: Operand;
  readonly lte?: Operand;
  readonly prefix?: string;
  readonly exists?: boolean;
}

/**
 * All must hold. For each field: a value, a list of values that an array must all have, or operators.
 * `$or` takes an array of such objects, of which one must hold. Or the same as text, such as `["colour=red", "price<900"]`.
 */
export type Where =
  { readonly [field: string]: Operand | readonly Operand[] | Operators | readonly Where[] } | readonly string[];

const BOUNDS = ["gt", "gte", "lt", "lte"];

/** An `all` of field tests, their negations and `any`s, sharing nothing with `where`. Throws `invalid` if it can never hold. */
export function compileWhere(where: Where, types?: FieldTypes): Condition {
  const comparisons = comparisonsOf(where, types);
  if (!comparisons.some(isChoice)) return compileAll(comparisons);
  const plain = comparisons.filter((one) => !isChoice(one));
  const choices = comparisons
    .filter(isChoice)
    .map(([, , alternatives]) => (alternatives as Where[]).map(alternativeOf));
  checkCount(plain.length + choices.flat(2).length);
  const anys = choices.map((choice): Condition => ({ kind: "any", conditions: choice.map(compileAll) }));
  return { kind: "all", conditions: [...conjunctsOf(compileAll(plain)), ...anys] };
}

function isChoice([field, operator, operand]: Comparison): boolean {
  return field === ALTERNATIVES && operator === ALTERNATIVES && Array.isArray(operand) && operand.length > 0;
}

function alternativeOf(where: Where): Comparison[] {
  const comparisons = comparisonsOf(where, undefined);
  if (comparisons.some(isChoice)) throw invalid("$or cannot be nested: list every alternative in the outer one");
  return comparisons;
}

function checkCount(count: number): void {
  if (count === 0 || count > MAX_TESTS) throw invalid(`Give 1 to ${MAX_TESTS} conditions, not ${count}`);
}

function comparisonsOf(where: Where, types: FieldTypes | undefined): Comparison[] {
  if (!Array.isArray(where) && !isPlainObject(where))
    throw invalid('Conditions are an object, such as { state: "draft" }');
  // Loops throughout, since every conditional write runs this and `flatMap` is slow.
  const comparisons = Array.isArray(where) ? where.map((text) => parseComparison(text, types)) : [];
  if (isPlainObject(where)) for (const field of Object.keys(where)) addComparisons(comparisons, field, where[field]);
  checkCount(comparisons.length);
  return comparisons;
}

function compileAll(comparisons: readonly Comparison[]): Condition {
  const conditions: Condition[] = [];
  for (const first of comparisons) {
    const onField = comparisons.filter((other) => other[0] === first[0]);
    if (onField[0] === first) conditions.push(...compileField(first[0], onField));
  }
  return { kind: "all", conditions };
}

function addComparisons(comparisons: Comparison[], field: string, wanted: unknown): void {
  const before = comparisons.length;
  // With plain values, `$or` is a field like any other, as it was in release 0.1.0.
  if (field === ALTERNATIVES && Array.isArray(wanted) && wanted.some(isPlainObject))
    comparisons.push([field, field, wanted]);
  else if (isPlainObject(wanted) && !isBinaryOperand(wanted))
    for (const name of Object.keys(wanted)) comparisons.push([field, name, wanted[name]]);
  else for (const value of Array.isArray(wanted) ? wanted : [wanted]) comparisons.push([field, "eq", value]);
  // Dropping an empty condition would let through items that the caller meant to rule out.
  if (comparisons.length === before) throw invalid(`The condition on ${field} is empty`);
}

function compileField(field: string, comparisons: readonly Comparison[]): Condition[] {
  const path = parsePath(field);
  const bounds = comparisons.filter(([, operator]) => BOUNDS.includes(operator));
  const conditions = comparisons.filter((one) => !bounds.includes(one)).map((one) => compileTest(path, one));
  if (bounds.length > 0) conditions.push(compileRange(field, path, bounds));
  if (conditions.length === 1) return conditions;
  const denied = conditions.flatMap((one) => (one.kind === "not" ? [one.condition as FieldTest] : []));
  for (const wanted of conditions) {
    if (wanted.kind === "not") continue;
    if (denied.some(({ kind }) => kind === "exists")) never(field, "it must both exist and be missing");
    if (wanted.kind === "in" && wanted.values.every((value) => denied.some((test) => passes(test, value)))) {
      never(field, "ne rules out every value that it may have");
    }
  }
  return conditions;
}

function compileTest(path: Path, [field, operator, operand]: Comparison): Condition {
  switch (operator) {
    case "eq":
      return { kind: "in", path, values: [scalarOf(field, operand)] };
    case "ne":
      return { kind: "not", condition: { kind: "in", path, values: [scalarOf(field, operand)] } };
    case "in":
      if (!Array.isArray(operand) || operand.length > MAX_IN_VALUES) {
        throw invalid(`in on ${field} takes an array of up to 1,000 values`);
      }
      if (operand.length === 0) never(field, "its in list is empty");
      return { kind: "in", path, values: sortedDistinct(Array.from(operand, (value) => scalarOf(field, value))) };
    case "prefix":
      if (typeof operand !== "string") throw invalid(`prefix on ${field} takes a string`);
      return { kind: "prefix", path, prefix: scalarOf(field, operand) as string };
    case "exists":
      if (typeof operand !== "boolean") throw invalid(`exists on ${field} takes true or false`);
      return operand ? { kind: "exists", path } : { kind: "not", condition: { kind: "exists", path } };
    default:
      throw invalid(
        `Unknown operator ${JSON.stringify(operator)} on ${field}: use eq, ne, in, gt, gte, lt, lte, prefix or exists. ` +
          `For a field inside it, write "${field}.${operator}"`,
      );
  }
}

function compileRange(field: string, path: Path, comparisons: readonly Comparison[]): Condition {
  let lower: Bound | undefined;
  let upper: Bound | undefined;
  for (const [, operator, operand] of comparisons) {
    const bound = { value: scalarOf(field, operand), inclusive: operator.endsWith("e") };
    const type = typeOf(bound.value);
    const other = lower ?? upper;
    if (type === "null" || type === "boolean") throw invalid(`A bound on ${field} must be a number or a string`);
    if (other && typeOf(other.value) !== type) never(field, "one bound is a number and another a string");
    if (operator.startsWith("g")) lower = tighter(lower, bound, 1);
    else upper = tighter(upper, bound, -1);
  }
  if (lower && upper) {
    const width = compareScalars(upper.value, lower.value);
    if (width < 0 || (width === 0 && !(lower.inclusive && upper.inclusive)))
      never(field, "nothing lies between its bounds");
  }
  return { kind: "range", path, lower, upper };
}

function tighter(held: Bound | undefined, bound: Bound, side: 1 | -1): Bound {
  if (!held) return bound;
  const lead = side * compareScalars(bound.value, held.value);
  return lead > 0 || (lead === 0 && held.inclusive) ? bound : held;
}

function never(field: string, why: string): never {
  throw invalid(`The condition on ${field} can never match: ${why}`);
}
