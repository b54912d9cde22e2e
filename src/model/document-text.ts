// A document's JSON. Neither direction recurses, since a stored value may be nested to any depth.
import { invalid, messageOf } from "../base/errors.js";
import type { Content } from "./content.js";
import { JsonNumber } from "./decimal.js";
import { type Document, isList, isScalar, type Scalar } from "./document.js";

const END_OF_NUMBER = /[^\d.eE+-]|$/g;

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`The value is not valid JSON: ${messageOf(error)}`);
  }
}

/** Throws `invalid` unless it is JSON. Of a repeated name the last value counts, as in `JSON.parse`. */
export function parseDocument(json: string): Document {
  // Node's parser checks the grammar. It cannot build the tree, since it rounds numbers and reorders names.
  parseJson(json);
  const root: Document[] = [];
  const parents: (Document[] | Map<string, Document>)[] = [];
  let open: Document[] | Map<string, Document> = root;
  let name: string | undefined;
  const add = (value: Document): void => {
    if (Array.isArray(open)) open.push(value);
    else if (name === undefined) name = value as string;
    else {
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
      const child = char === "[" ? [] : new Map<string, Document>();
      add(child);
      parents.push(open);
      open = child;
    } else if (char === "}" || char === "]") open = parents.pop() ?? root;
    else if (char === "-" || (char >= "0" && char <= "9")) {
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
  if (isScalar(document)) return printScalar(document);
  let json = "";
  const stack: { readonly rest: Iterator<[string | number, Document]>; readonly close: string }[] = [];
  let isFirst = true;
  const write = (value: Document): void => {
    isFirst = !isScalar(value);
    if (isScalar(value)) json += printScalar(value);
    else {
      json += isList(value) ? "[" : "{";
      stack.push({ rest: value.entries(), close: isList(value) ? "]" : "}" });
    }
  };
  write(document);
  for (let top = stack.at(-1); top; top = stack.at(-1)) {
    const next = top.rest.next();
    if (next.done) {
      json += top.close;
      isFirst = false;
      stack.pop();
      continue;
    }
    const [name, value] = next.value;
    if (!isFirst) json += ",";
    if (typeof name === "string") json += `${JSON.stringify(name)}:`;
    write(value);
  }
  return json;
}

function printScalar(scalar: Scalar): string {
  return scalar instanceof JsonNumber ? scalar.text : JSON.stringify(scalar);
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
