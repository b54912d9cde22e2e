// Documents to attribute values. A reply is built as text, which spares it a tree of objects and `JSON.stringify`.
import { Binary } from "../../model/binary.js";
import { JsonNumber } from "../../model/decimal.js";
import { spellingOf } from "../../model/decimal38.js";
import { type Document, isList, type Members, type Scalar, ScalarSet } from "../../model/document.js";
import { printString } from "../../model/document-text.js";
import { validation } from "../errors.js";
import { codeOf } from "./types.js";

/** Only Ringlet's own interface can store anything deeper than 32. This keeps such an item from overflowing the stack. */
const MAX_DEPTH = 1000;

/** The JSON of a map from names to attribute values. */
export function printItem(item: Members, depth = 1): string {
  let json = "";
  for (const [name, value] of item) json += `${json ? "," : ""}${printString(name)}:${printValue(value, depth)}`;
  return `{${json}}`;
}

export function wireItem(item: Members): Record<string, unknown> {
  return JSON.parse(printItem(item));
}

function printValue(value: Document, depth: number): string {
  if (typeof value === "string") return `{"S":${printString(value)}}`;
  if (value instanceof JsonNumber) return `{"N":"${spellingOf(value)}"}`;
  if (typeof value === "boolean") return value ? '{"BOOL":true}' : '{"BOOL":false}';
  if (value === null) return '{"NULL":true}';
  if (value instanceof Binary) return `{"B":"${value.base64}"}`;
  if (value instanceof ScalarSet) return `{"${codeOf(value)}":[${value.elements.map(printElement).join()}]}`;
  if (depth > MAX_DEPTH) throw validation("A stored item is nested over 1,000 deep: read it with Ringlet's own get");
  if (isList(value)) return `{"L":[${value.map((element) => printValue(element, depth + 1)).join()}]}`;
  return `{"M":${printItem(value, depth + 1)}}`;
}

function printElement(element: Scalar): string {
  if (element instanceof JsonNumber) return `"${spellingOf(element)}"`;
  return element instanceof Binary ? `"${element.base64}"` : printString(element as string);
}
