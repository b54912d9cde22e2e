// AttributeUpdates, compiled to the same actions as an update expression is.
import type { Action } from "../../model/actions.js";
import { JsonNumber } from "../../model/decimal.js";
import { isList, ScalarSet } from "../../model/document.js";
import { choiceOf, type Entry, entriesOf } from "./legacy-entries.js";
import type { Update } from "./update.js";

export function compileAttributeUpdates(wire: unknown): Update {
  return entriesOf(wire, "AttributeUpdates").map(actionOf);
}

function actionOf(entry: Entry): Action {
  const action = choiceOf(entry.get("Action") ?? "PUT", "Action", ["ADD", "PUT", "DELETE"]);
  const path = [entry.name];
  if (entry.get("Value") === undefined) {
    if (action === "DELETE") return { kind: "remove", path };
    throw entry.invalid(`${action} needs a Value`);
  }
  const formula = entry.value(entry.get("Value"));
  const { value } = formula;
  if (action === "PUT") return { kind: "set", path, formula };
  if (value instanceof ScalarSet) return { kind: action === "ADD" ? "add" : "subtract", path, formula };
  if (action === "ADD" && (value instanceof JsonNumber || isList(value))) return { kind: "add", path, formula };
  throw entry.invalid(action === "ADD" ? "ADD takes a number, a set or a list" : "DELETE takes a set, or no Value");
}
