// Condition, filter and key condition expressions to the model's conditions.
import { type Operator, orderOf } from "../../model/comparison.js";
import type { Condition } from "../../model/condition.js";
import type { Formula } from "../../model/formula.js";
import { comparePaths } from "../../model/path.js";
import { shown } from "../errors.js";
import { TYPES_BY_CODE } from "../values/types.js";
import type { Bindings } from "./bindings.js";
import { type Functions, operandsOf, type Scope, type Signature } from "./operands.js";
import type { Syntax } from "./parser.js";
import { CONDITIONS } from "./parses.js";
import { invalidIn, type Parameter } from "./tokens.js";

export const MAX_IN_OPERANDS = 100;

const ORDERED = ["S", "N", "B"] as const;
const TESTS = new Map<string, Signature & { readonly operator: Operator; readonly isNegated?: boolean }>([
  ["=", { operator: "=" }],
  ["<>", { operator: "=", isNegated: true }],
  ["IN", { operator: "=" }],
  ["<", { operator: "<", types: ORDERED }],
  ["<=", { operator: "<=", types: ORDERED }],
  [">", { operator: ">", types: ORDERED }],
  [">=", { operator: ">=", types: ORDERED }],
  ["BETWEEN", { operator: "between", types: ORDERED }],
  ["attribute_exists", { operator: "defined", count: 1, startsWithPath: true }],
  ["attribute_not_exists", { operator: "defined", count: 1, startsWithPath: true, isNegated: true }],
  ["attribute_type", { operator: "type", count: 2 }],
  ["begins_with", { operator: "begins-with", count: 2, types: ["S", "B"] }],
  ["contains", { operator: "contains", count: 2 }],
]);
const FUNCTIONS: Functions = new Map([
  ["size", { name: "size", count: 1, types: ["S", "B", "L", "M", "SS", "NS", "BS"] }],
]);

export function compileCondition(text: string, bindings: Bindings, parameter: Parameter): Condition {
  return conditionOf(CONDITIONS.of(text, parameter), { bindings, parameter, functions: FUNCTIONS });
}

/** The top-level attributes that it reads. */
export function attributesIn(condition: Condition): Set<string> {
  const names = new Set<string>();
  const visit = (node: Condition | Formula): void => {
    if ("path" in node) names.add(node.path[0] as string);
    else if ("operands" in node) node.operands.forEach(visit);
    else if ("conditions" in node) node.conditions.forEach(visit);
    else if (node.kind === "not") visit(node.condition);
  };
  visit(condition);
  return names;
}

/** What is wrong with the bounds of a BETWEEN, where both are given as values. */
export function faultOfBounds([, lower, upper]: readonly Formula[]): string | undefined {
  if (lower?.kind !== "value" || upper?.kind !== "value") return undefined;
  const order = orderOf(lower.value, upper.value);
  if (Number.isNaN(order)) return "the bounds of BETWEEN must have the same type";
  return order > 0 ? "the lower bound of BETWEEN is above its upper bound" : undefined;
}

function conditionOf(syntax: Syntax, scope: Scope): Condition {
  const { parameter } = scope;
  if (syntax.kind !== "call") throw invalidIn(parameter, "syntax error: an operand alone is not a condition");
  const { name } = syntax;
  if (name === "NOT") return { kind: "not", condition: conditionOf(syntax.operands[0] as Syntax, scope) };
  if (name === "AND" || name === "OR") {
    return { kind: name === "AND" ? "all" : "any", conditions: syntax.operands.map((one) => conditionOf(one, scope)) };
  }
  const test = TESTS.get(name);
  if (!test) throw invalidIn(parameter, `${shown(name)} is no function that gives a condition`);
  const operands = operandsOf(syntax, test, scope);
  const fault = faultOf(name, operands);
  if (fault) throw invalidIn(parameter, fault);
  if (test.operator === "type") operands[1] = typeNamedBy(operands[1], parameter);
  const condition = { kind: "compare", operator: test.operator, operands } as const;
  return test.isNegated ? { kind: "not", condition } : condition;
}

function faultOf(name: string, operands: readonly Formula[]): string | undefined {
  if (name === "BETWEEN") return faultOfBounds(operands);
  const [first, second] = operands;
  if (name === "IN") {
    const count = operands.length - 1;
    return count > MAX_IN_OPERANDS ? `IN has ${count} operands, and the limit is ${MAX_IN_OPERANDS}` : undefined;
  }
  const isTwice = first?.kind === "path" && second?.kind === "path" && comparePaths(first.path, second.path) === 0;
  return isTwice ? `the operands of ${name} must be distinct paths` : undefined;
}

function typeNamedBy(code: Formula | undefined, parameter: Parameter): Formula {
  const value = code?.kind === "value" && typeof code.value === "string" && TYPES_BY_CODE.get(code.value);
  if (value) return { kind: "value", value };
  throw invalidIn(parameter, `attribute_type takes a string that is one of ${[...TYPES_BY_CODE.keys()].join(", ")}`);
}
