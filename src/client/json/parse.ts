import { parseJson } from "../../model/document-text.js";
import { isUnfit, JsonNumber, literalOf, type Spellings } from "./numbers.js";

const MAY_NOT_FIT = /\d(?:\d{15}|[eE][+-]?\d{3})/;
const STRINGS_AND_NUMBERS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export { parseJson };

/** The first number that JavaScript cannot hold. */
export function unfitNumberIn(json: string): string | undefined {
  return MAY_NOT_FIT.test(json) ? findNumber(json, isUnfit) : undefined;
}

/** Whether parsing and writing it would spell any number differently. */
export function hasOwnSpelling(json: string): boolean {
  return findNumber(json, (literal) => literal !== literalOf(Number(literal))) !== undefined;
}

/** Parses valid JSON. A number that JavaScript cannot hold becomes a `JsonNumber`, and `spellings` hears of the rest. */
export function parseExactly(json: string, spellings?: Spellings): unknown {
  // Node 20's parser does not show a number's text. So each is replaced by its index in a list, and looked up afterwards.
  const literals: string[] = [];
  const indexed = json.replace(STRINGS_AND_NUMBERS, (token) =>
    token.startsWith('"') ? token : String(literals.push(token) - 1),
  );
  const root = { "": parseJson(indexed) };
  const stack: [holder: Record<string, unknown>, key: string, field: string][] = [[root, "", ""]];
  for (let next = stack.pop(); next; next = stack.pop()) {
    const [holder, key, field] = next;
    const value = holder[key];
    if (typeof value === "number") {
      const literal = literals[value] as string;
      holder[key] = isUnfit(literal) ? new JsonNumber(literal) : Number(literal);
      if (typeof holder[key] === "number") spellings?.note(field, literal);
    } else if (typeof value === "object" && value !== null) {
      for (const child of Object.keys(value).reverse()) {
        stack.push([value as Record<string, unknown>, child, Array.isArray(value) ? field : child]);
      }
    }
  }
  return root[""];
}

function findNumber(json: string, isWanted: (literal: string) => boolean): string | undefined {
  for (const [token] of json.matchAll(STRINGS_AND_NUMBERS)) if (!token.startsWith('"') && isWanted(token)) return token;
  return undefined;
}
