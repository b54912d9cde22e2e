// A document's JSON. Neither direction recurses, since a stored value may be nested to any depth.
import { invalid, messageOf } from "../base/errors.js";
import { Binary } from "./binary.js";
import type { Content } from "./content.js";
import { JsonNumber } from "./decimal.js";
import { type Document, isList, isScalar, type Scalar, ScalarSet } from "./document.js";
import { BINARY_TAG, escaped, SET_TAG, untagged } from "./document-tags.js";

const NEEDS_ESCAPE = /[^ !#-[\]-\ud7ff]/;
const END_OF_NUMBER = /[^\d.eE+-]|$/g;

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`The value is not valid JSON: ${messageOf(error)}`);
  }
}

/** Throws `invalid` unless it is JSON. By default the last value of a repeated name counts, as in `JSON.parse`. */
export function parseDocument(json: string, repeats: "last" | "refuse" = "last"): Document {
  // Node's parser checks the grammar. It cannot build the tree, since it rounds numbers and reorders names.
  parseJson(json);
  return parseValidDocument(json, repeats);
}

/** For JSON whose grammar needs no check, as this process has just written it. */
export function parseValidDocument(json: string, repeats: "last" | "refuse" = "last"): Document {
  const root: Document[] = [];
  const parents: (Document[] | Map<string, Document>)[] = [];
  const names: (string | undefined)[] = [];
  let open: Document[] | Map<string, Document> = root;
  let name: string | undefined;
  const add = (value: Document): void => {
    if (Array.isArray(open)) open.push(value);
    else if (name === undefined) name = value as string;
    else {
      if (repeats === "refuse" && open.has(name))
        throw invalid(`The member ${JSON.stringify(name.slice(0, 40))} is repeated: give it once`);
      open.set(name, value);
      name = undefined;
    }
  };
  for (let at = 0; at < json.length; at++) {
    const char = json[at] as string;
    if (char === '"') {
      const start = at;
      at = endOfString(json, start);
      const inside = json.slice(start + 1, at);
      add(inside.includes("\\") ? JSON.parse(json.slice(start, at + 1)) : inside);
    } else if (char === "{" || char === "[") {
      parents.push(open);
      names.push(name);
      open = char === "[" ? [] : new Map<string, Document>();
      name = undefined;
    } else if (char === "}" || char === "]") {
      const child: Document = Array.isArray(open) ? open : untagged(open);
      open = parents.pop() ?? root;
      name = names.pop();
      add(child);
    } else if (char === "-" || (char >= "0" && char <= "9")) {
      END_OF_NUMBER.lastIndex = at;
      const end = END_OF_NUMBER.exec(json)?.index ?? json.length;
      add(new JsonNumber(json.slice(at, end)));
      at = end - 1;
    } else if (char === "t" || char === "f" || char === "n") add(char === "n" ? null : char === "t");
  }
  return root[0] as Document;
}

/** A value that is not JSON has no document, and so no fields. */
export function documentIn({ kind, bytes }: Content): Document | undefined {
  try {
    return kind === "json" ? parseDocument(bytes.toString()) : undefined;
  } catch {
    return undefined;
  }
}

/** With no white space. Numbers keep their digits, and members their order. */
export function printDocument(document: Document): string {
  let json = "";
  const stack: { readonly names: Iterator<string> | undefined; readonly values: Iterator<Document> }[] = [];
  let value = document;
  for (;;) {
    let comma = "";
    if (isScalar(value)) {
      json += printScalar(value);
      comma = ",";
    } else if (value instanceof ScalarSet) {
      json += `{"${SET_TAG}":[${value.elements.map(printScalar).join()}]}`;
      comma = ",";
    } else if (isList(value)) {
      json += "[";
      stack.push({ names: undefined, values: value.values() });
    } else {
      const members = escaped(value);
      json += "{";
      stack.push({ names: members.keys(), values: members.values() });
    }
    for (;;) {
      const top = stack[stack.length - 1];
      if (!top) return json;
      const next = top.values.next();
      if (!next.done) {
        json += top.names ? `${comma}${printString(top.names.next().value)}:` : comma;
        value = next.value;
        break;
      }
      json += top.names ? "}" : "]";
      comma = ",";
      stack.pop();
    }
  }
}

export function printString(text: string): string {
  return NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`;
}

function printScalar(scalar: Scalar): string {
  if (typeof scalar === "string") return printString(scalar);
  if (scalar instanceof Binary) return `{"${BINARY_TAG}":"${scalar.base64}"}`;
  return scalar instanceof JsonNumber ? scalar.text : String(scalar);
}

/** The quote that closes the string opened at `start`: the first that follows an even number of backslashes. */
export function endOfString(json: string, start: number): number {
  for (let at = json.indexOf('"', start + 1); at >= 0; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json[at - backslashes - 1] === "\\") backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return json.length;
}
