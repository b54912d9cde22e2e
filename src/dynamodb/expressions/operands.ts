// Operands to formulas, with the checks that need no item: how many a function takes, and of which types.
import type { Formula } from "../../model/formula.js";
import { shown } from "../errors.js";
import { codeOf, type TypeCode } from "../values/types.js";
import type { Bindings } from "./bindings.js";
import type { Syntax } from "./parser.js";
import { invalidIn, type Parameter } from "./tokens.js";

export interface Signature {
  /** Without it, the grammar has settled the count. */
  readonly count?: number;
  /** What an operand may be, where its type is known before the item is. */
  readonly types?: readonly TypeCode[];
  readonly startsWithPath?: boolean;
}

export type Functions = ReadonlyMap<string, Signature & { readonly name: (Formula & { kind: "call" })["name"] }>;

export interface Scope {
  readonly bindings: Bindings;
  readonly parameter: Parameter;
  /** Those that give a value in this kind of expression. */
  readonly functions: Functions;
}

const RESULT_TYPES = { size: "N", plus: "N", minus: "N", concat: "L", default: undefined } as const;

export function formulaOf(syntax: Syntax, scope: Scope): Formula {
  const { bindings, parameter, functions } = scope;
  if (syntax.kind === "path") return { kind: "path", path: bindings.path(syntax.steps, parameter) };
  if (syntax.kind === "value") return { kind: "value", value: bindings.value(syntax.placeholder, parameter) };
  const signature = functions.get(syntax.name);
  if (!signature) throw invalidIn(parameter, `${shown(syntax.name)} is no function that gives a value here`);
  return { kind: "call", name: signature.name, operands: operandsOf(syntax, signature, scope) };
}

export function operandsOf(call: Syntax & { kind: "call" }, signature: Signature, scope: Scope): Formula[] {
  const { count, types, startsWithPath } = signature;
  const operands = call.operands.map((operand) => formulaOf(operand, scope));
  if (count !== undefined && operands.length !== count) {
    const wanted = count === 1 ? "one operand" : `${count} operands`;
    throw invalidIn(scope.parameter, `${call.name} takes ${wanted}, not ${operands.length}`);
  }
  if (startsWithPath && operands[0]?.kind !== "path") {
    throw invalidIn(scope.parameter, `the first operand of ${call.name} must be a path`);
  }
  if (types) for (const operand of operands) checkType(operand, call.name, types, scope.parameter);
  return operands;
}

export function checkType(operand: Formula, operator: string, types: readonly TypeCode[], parameter: Parameter): void {
  if (operand.kind === "path") return;
  const type = operand.kind === "value" ? codeOf(operand.value) : RESULT_TYPES[operand.name];
  if (type === undefined || types.includes(type)) return;
  throw invalidIn(parameter, `incorrect operand type for ${operator}: it takes ${types.join(", ")}, not ${type}`);
}
