import type { KeyParts } from "../ring/keys.js";
import { membersOf, partsOf } from "./json-text.js";

/** `text` is JSON as it was stored, the text itself, or bytes in base64. */
export interface Value {
  readonly kind: "json" | "text" | "binary";
  readonly text: string;
}

export interface Item extends KeyParts {
  readonly version: string;
  readonly expiresAt: string | undefined;
  /** Too few replicas answered, so it may be out of date. */
  readonly sloppy: boolean;
  /** None while the key is absent, and several in a conflict. */
  readonly values: readonly Value[];
}

export interface Page {
  readonly items: readonly Item[];
  readonly cursor: string | undefined;
}

export function parseItem(json: string): Item {
  const { value, values = "[]", ...rest } = membersOf(json);
  const parsed = Object.fromEntries(Object.entries(rest).map(([name, text]) => [name, JSON.parse(text)]));
  const { key, sort, version, expiresAt, sloppy = false, kind, kinds = [kind] } = parsed;
  const toValue = (text: string, at: number): Value => ({
    kind: kinds[at],
    text: kinds[at] === "json" ? text : JSON.parse(text),
  });
  return {
    key,
    sort,
    version,
    expiresAt,
    sloppy,
    values: (value === undefined ? partsOf(values) : [value]).map(toValue),
  };
}

export function parsePage(json: string): Page {
  const { items, cursor } = membersOf(json);
  if (items === undefined) throw new SyntaxError("A page has items");
  return { items: partsOf(items).map(parseItem), cursor: cursor && JSON.parse(cursor) };
}
