// Changes whose values depend on the document. They are resolved to plain edits, which `patch.ts` then applies.
import { JsonNumber } from "./decimal.js";
import { type Document, isList, isMembers, ScalarSet } from "./document.js";
import { type Edit, Misfit } from "./edit.js";
import { compute, concat, Fault, type Formula, sum, valueAt, WRONG_TYPE } from "./formula.js";
import { childOf, comparePaths, type Path } from "./path.js";

/** `add` adds to a number, a set or an array, and `subtract` takes elements out of a set. No two paths may overlap. */
export type Action =
  | { readonly kind: "set" | "add" | "subtract"; readonly path: Path; readonly formula: Formula }
  | { readonly kind: "remove"; readonly path: Path };

export const MAX_ACTIONS = 4096;

/**
 * Every path and formula reads the document as it was before the first action. A path's parent must exist. An index
 * past an array's end appends, and a set that is left empty is removed.
 */
export function resolve(actions: readonly Action[], document: Document): Edit[] | Misfit {
  const edits: Edit[] = [];
  const appends: { readonly path: Path; readonly value: Document }[] = [];
  const removals: Edit[] = [];
  for (let index = 0; index < actions.length; index++) {
    const action = actions[index] as Action;
    const { path } = action;
    const slot = path[path.length - 1] as string | number;
    const parent = valueAt(document, path, path.length - 1);
    if (!(typeof slot === "number" ? isList(parent) : isMembers(parent))) return new Misfit("bad-path", index);
    const old = childOf(parent, slot);
    const value = newValue(action, old, document);
    if (value instanceof Fault) return new Misfit(value.outcome, index);
    if (value === undefined) {
      if (old !== undefined) removals.push({ kind: "remove", path });
    } else if (old === undefined && typeof slot === "number") appends.push({ path, value });
    else edits.push({ kind: "set", path, value });
  }
  for (const { path, value } of appends.sort((a, b) => comparePaths(a.path, b.path))) {
    edits.push({ kind: "append", path: path.slice(0, -1), value: [value] });
  }
  // Removing an element moves those after it. So removals come last, and go from the end.
  return removals.length === 0 ? edits : edits.concat(removals.sort((a, b) => comparePaths(b.path, a.path)));
}

/** `undefined` leaves nothing at the path. */
function newValue(action: Action, old: Document | undefined, document: Document): Document | Fault | undefined {
  if (action.kind === "remove") return undefined;
  const operand = compute(action.formula, document);
  if (action.kind === "set" || operand instanceof Fault) return operand;
  if (old === undefined) return action.kind === "add" ? operand : undefined;
  if (old instanceof ScalarSet) {
    if (!(operand instanceof ScalarSet) || operand.type !== old.type) return WRONG_TYPE;
    return action.kind === "add" ? old.with(operand) : old.without(operand);
  }
  if (action.kind === "subtract") return WRONG_TYPE;
  return old instanceof JsonNumber ? sum(old, operand) : concat(old, operand);
}
