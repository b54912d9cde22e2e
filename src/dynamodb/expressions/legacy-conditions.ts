// Expected, QueryFilter, ScanFilter and KeyConditions, compiled to the same conditions as expressions are.
import type { Operator } from "../../model/comparison.js";
import type { Condition } from "../../model/condition.js";
import type { Formula } from "../../model/formula.js";
import { serialization, validation } from "../errors.js";
import { arrayOf } from "../values/read.js";
import { codeOf, type TypeCode } from "../values/types.js";
import { faultOfBounds } from "./condition.js";
import { type KeyTest, keyTestsOf } from "./key-condition.js";
import { choiceOf, type Entry, entriesOf } from "./legacy-entries.js";

interface Test {
  readonly operator: Operator;
  /** Without it, one value or more. */
  readonly count?: number;
  readonly types?: readonly TypeCode[];
  readonly isNegated?: boolean;
}

const ORDERED = ["S", "N", "B"] as const;
const SCALARS = [...ORDERED, "BOOL", "NULL"] as const;
const TESTS = {
  EQ: { operator: "=", count: 1 },
  NE: { operator: "=", count: 1, isNegated: true },
  IN: { operator: "=", types: ORDERED },
  LT: { operator: "<", count: 1, types: ORDERED },
  LE: { operator: "<=", count: 1, types: ORDERED },
  GT: { operator: ">", count: 1, types: ORDERED },
  GE: { operator: ">=", count: 1, types: ORDERED },
  BETWEEN: { operator: "between", count: 2, types: ORDERED },
  NOT_NULL: { operator: "defined", count: 0 },
  NULL: { operator: "defined", count: 0, isNegated: true },
  CONTAINS: { operator: "contains", count: 1, types: SCALARS },
  NOT_CONTAINS: { operator: "contains", count: 1, types: SCALARS, isNegated: true },
  BEGINS_WITH: { operator: "begins-with", count: 1, types: ["S", "B"] },
} satisfies Record<string, Test>;
const TEST_NAMES = Object.keys(TESTS) as (keyof typeof TESTS)[];

export function compileExpected(wire: unknown, conditionalOperator: unknown): Condition | undefined {
  if (wire === undefined && conditionalOperator === undefined) return undefined;
  return joined(entriesOf(wire, "Expected").map(expectationOf), conditionalOperator);
}

export function compileFilter(
  wire: unknown,
  conditionalOperator: unknown,
  parameter = "QueryFilter or ScanFilter",
): Condition | undefined {
  if (wire === undefined && conditionalOperator === undefined) return undefined;
  return joined(entriesOf(wire, parameter).map(comparisonOf), conditionalOperator);
}

export function compileKeyConditions(wire: unknown): KeyTest[] {
  return entriesOf(wire, "KeyConditions").flatMap((entry) => {
    if (entry.get("ComparisonOperator") === "IN") throw entry.invalid("a key cannot be tested with IN");
    return keyTestsOf(comparisonOf(entry));
  });
}

function joined(conditions: Condition[], conditionalOperator: unknown): Condition | undefined {
  const word = choiceOf(conditionalOperator ?? "AND", "ConditionalOperator", ["AND", "OR"]);
  if (conditions.length > 0) return { kind: word === "AND" ? "all" : "any", conditions };
  if (conditionalOperator) throw validation("ConditionalOperator needs the conditions of Expected or of a filter");
  return undefined;
}

function expectationOf(entry: Entry): Condition {
  const [value, exists, list] = [entry.get("Value"), entry.get("Exists"), entry.get("AttributeValueList")];
  if (exists !== undefined && typeof exists !== "boolean") throw serialization("Exists must be a JSON boolean");
  if (value !== undefined && list !== undefined) throw entry.invalid("give Value or AttributeValueList, not both");
  if (entry.get("ComparisonOperator") !== undefined) {
    if (exists !== undefined) throw entry.invalid("give Exists or ComparisonOperator, not both");
    return value === undefined ? comparisonOf(entry) : testOf(entry, entry.get("ComparisonOperator"), [value]);
  }
  if (list !== undefined) throw entry.invalid("AttributeValueList needs a ComparisonOperator");
  if ((exists === false) !== (value === undefined)) throw entry.invalid("give a Value unless Exists is false");
  return value === undefined ? testOf(entry, "NULL", []) : testOf(entry, "EQ", [value]);
}

function comparisonOf(entry: Entry): Condition {
  const operator = entry.get("ComparisonOperator");
  if (operator === undefined) throw entry.invalid("ComparisonOperator is missing");
  return testOf(entry, operator, arrayOf(entry.get("AttributeValueList") ?? [], "AttributeValueList"));
}

function testOf(entry: Entry, wireName: unknown, list: readonly unknown[]): Condition {
  const name = choiceOf(wireName, "ComparisonOperator", TEST_NAMES);
  const { operator, count, types, isNegated }: Test = TESTS[name];
  const values = list.map(entry.value);
  if (count === undefined ? values.length === 0 : values.length !== count) {
    throw entry.invalid(`the number of values for ${name} must be ${count ?? "1 or more"}, not ${values.length}`);
  }
  const codes = values.map(({ value }) => codeOf(value));
  if (types && codes.some((code) => !types.includes(code) || code !== codes[0])) {
    throw entry.invalid(`the values for ${name} must have one type, among ${types.join(", ")}`);
  }
  const subject: Formula = { kind: "path", path: [entry.name] };
  const condition = { kind: "compare", operator, operands: [subject, ...values] } as const;
  const fault = name === "BETWEEN" && faultOfBounds(condition.operands);
  if (fault) throw entry.invalid(fault);
  return isNegated ? { kind: "not", condition } : condition;
}
