// Update expressions to the model's actions.
import type { Action } from "../../model/actions.js";
import type { Change } from "../../model/command.js";
import type { Members } from "../../model/document.js";
import { shown, validation } from "../errors.js";
import type { Bindings } from "./bindings.js";
import { checkType, type Functions, formulaOf, type Scope } from "./operands.js";
import type { Clause } from "./parser.js";
import { UPDATES } from "./parses.js";
import { projectionOf } from "./projection.js";

export type Update = readonly Action[];

const PARAMETER = "UpdateExpression";
const SETS = ["SS", "NS", "BS"] as const;
const NUMBER_AND_SETS = ["N", ...SETS] as const;
const FUNCTIONS: Functions = new Map([
  ["+", { name: "plus", types: ["N"] }],
  ["-", { name: "minus", types: ["N"] }],
  ["if_not_exists", { name: "default", count: 2, startsWithPath: true }],
  ["list_append", { name: "concat", count: 2, types: ["L"] }],
]);

export function compileUpdate(text: string, bindings: Bindings): Update {
  const scope = { bindings, parameter: PARAMETER, functions: FUNCTIONS } as const;
  const actions = UPDATES.of(text, PARAMETER).map((clause) => actionOf(clause, scope));
  if (actions.length > 1) {
    projectionOf(
      actions.map(({ path }) => path),
      PARAMETER,
    );
  }
  return actions;
}

/** An update creates an absent item, so it also sets the key's attributes. */
export function changeOf(update: Update, key: Members): Change & { kind: "patch" } {
  const actions: Action[] = [];
  for (const [name, value] of key) actions.push({ kind: "set", path: [name], formula: { kind: "value", value } });
  for (const action of update) {
    const name = action.path[0] as string;
    if (key.has(name)) throw validation(`The attribute ${shown(name)} is part of the key, so it cannot be updated`);
    actions.push(action);
  }
  return { kind: "patch", patch: { actions }, upsert: true };
}

function actionOf({ keyword, steps, operand }: Clause, scope: Scope): Action {
  const path = scope.bindings.path(steps, PARAMETER);
  if (!operand) return { kind: "remove", path };
  const formula = formulaOf(operand, scope);
  if (keyword === "SET") return { kind: "set", path, formula };
  checkType(formula, keyword, keyword === "ADD" ? NUMBER_AND_SETS : SETS, PARAMETER);
  return { kind: keyword === "ADD" ? "add" : "subtract", path, formula };
}
