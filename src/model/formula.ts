// A value worked out from a document, for a comparison or an update. Its paths lead to exactly one place.
import { MAX_VALUE_BYTES } from "../base/limits.js";
import { Binary } from "./binary.js";
import { addDecimals, JsonNumber } from "./decimal.js";
import { decimal38 } from "./decimal38.js";
import { type Document, isList, isMembers, ScalarSet } from "./document.js";
import { childOf, type Path } from "./path.js";

/** Sent as an index here. `default` gives its first operand, or its second if the first is missing. */
export const FUNCTIONS = ["size", "default", "concat", "plus", "minus"] as const;

export type Formula =
  | { readonly kind: "value"; readonly value: Document }
  | { readonly kind: "path"; readonly path: Path }
  | { readonly kind: "call"; readonly name: (typeof FUNCTIONS)[number]; readonly operands: readonly Formula[] };

/** Why a formula has no value. */
export class Fault {
  constructor(readonly outcome: "missing-operand" | "wrong-type" | "overflow" | "too-large") {}
}

const MISSING = new Fault("missing-operand");
export const WRONG_TYPE: Fault = new Fault("wrong-type");
/** An element takes two bytes of JSON at least. */
const MAX_ELEMENTS = MAX_VALUE_BYTES / 2;

export function compute(formula: Formula | undefined, document: Document | undefined): Document | Fault {
  if (!formula) return MISSING;
  if (formula.kind === "value") return formula.value;
  if (formula.kind === "path") {
    const value = valueAt(document, formula.path);
    return value === undefined ? MISSING : value;
  }
  const { name, operands } = formula;
  const first = compute(operands[0], document);
  if (name === "default") return first === MISSING ? compute(operands[1], document) : first;
  if (first instanceof Fault) return first;
  if (name === "size") return sizeOf(first);
  const second = compute(operands[1], document);
  if (second instanceof Fault) return second;
  return name === "concat" ? concat(first, second) : sum(first, second, name === "minus");
}

/** The value that the path's first `steps` lead to. */
export function valueAt(document: Document | undefined, path: Path, steps = path.length): Document | undefined {
  let value = document;
  for (let at = 0; at < steps; at++) value = childOf(value, path[at] as string | number);
  return value;
}

export function concat(a: Document, b: Document): Document | Fault {
  if (!isList(a) || !isList(b)) return WRONG_TYPE;
  return a.length + b.length > MAX_ELEMENTS ? new Fault("too-large") : a.concat(b);
}

/** Exact or refused: a sum of more than 38 digits is never rounded. */
export function sum(a: Document, b: Document, subtracts = false): Document | Fault {
  if (!(a instanceof JsonNumber && b instanceof JsonNumber)) return WRONG_TYPE;
  const addend = subtracts ? new JsonNumber(b.text[0] === "-" ? b.text.slice(1) : `-${b.text}`) : b;
  const exact = addDecimals(a, addend);
  const result = exact && decimal38(exact.text);
  return result instanceof JsonNumber ? result : new Fault("overflow");
}

function sizeOf(value: Document): Document | Fault {
  const sized = value instanceof ScalarSet ? value.elements : value;
  if (isMembers(sized)) return new JsonNumber(String(sized.size));
  const hasLength = typeof sized === "string" || isList(sized) || sized instanceof Binary;
  return hasLength ? new JsonNumber(String(sized.length)) : WRONG_TYPE;
}
