// Conditions as people type them in a shell or a query string, such as `price<900`.
import { invalid } from "../base/errors.js";
import { JsonNumber } from "./decimal.js";
import { type Document, isList, isMembers, isScalar, type ScalarType } from "./document.js";
import { parseDocument } from "./document-text.js";

/** One operator on one field, as it was written. */
export type Comparison = readonly [field: string, operator: string, operand: unknown];
/** The type that a field is known to have, which decides whether `zip=10115` means a number or a string. */
export type FieldTypes = (field: string) => ScalarType | undefined;

export const ALTERNATIVES = "$or";
/** The conditions, their `$or`, one alternative, its operators, an `in` list, and bytes in that. */
export const MAX_WHERE_DEPTH = 6;

const SIGNS = { "=": "eq", "!=": "ne", "^=": "prefix", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte" } as const;
const COMPARISON = /^([^=<>]+?)(?:(<=|>=|!=|\^=|=|<|>)(.*)| in (\[.*)| (exists|missing))$/s;

export function parseComparison(text: unknown, types: FieldTypes | undefined): Comparison {
  if (typeof text === "string" && text.startsWith(`${ALTERNATIVES} [`)) {
    return [ALTERNATIVES, ALTERNATIVES, parseWhere(text.slice(ALTERNATIVES.length))];
  }
  const [, field, sign, term = "", list, presence] = (typeof text === "string" && COMPARISON.exec(text)) || [];
  if (field === undefined) {
    throw invalid(`${JSON.stringify(text)} is not a condition: write one like colour=red or price<900`);
  }
  if (presence) return [field, "exists", presence === "exists"];
  if (list) return [field, "in", parseDocument(list)];
  const operator = SIGNS[sign as keyof typeof SIGNS];
  const type = operator === "prefix" ? "string" : types?.(field);
  const value = type === "string" ? term : scalarOrText(term);
  if (type === "number" && !(value instanceof JsonNumber)) {
    throw invalid(`The value for ${field} must be a number in plain digits, not ${JSON.stringify(term.slice(0, 40))}`);
  }
  return [field, operator, value];
}

/** JSON as the library takes conditions, with every number a `JsonNumber`. */
export function parseWhere(json: string): unknown {
  const plain = (value: Document, depth: number): unknown => {
    if (depth > MAX_WHERE_DEPTH) return value;
    if (isList(value)) return value.map((element) => plain(element, depth + 1));
    if (!isMembers(value)) return value;
    return Object.fromEntries([...value].map(([name, inner]) => [name, plain(inner, depth + 1)]));
  };
  // A repeated field would otherwise lose one of its conditions in silence.
  return plain(parseDocument(json, "refuse"), 1);
}

/** `5`, `true`, `null` and `"5"` mean what they do in JSON. All else is a string. */
function scalarOrText(term: string): Document {
  try {
    const value = parseDocument(term);
    return isScalar(value) ? value : term;
  } catch {
    return term;
  }
}
