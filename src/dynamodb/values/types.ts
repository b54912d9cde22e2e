// DynamoDB's names for the types of a document.
import { type Document, type DocumentType, typeOf } from "../../model/document.js";

export const TYPE_CODES = {
  string: "S",
  number: "N",
  binary: "B",
  boolean: "BOOL",
  null: "NULL",
  array: "L",
  object: "M",
  "string-set": "SS",
  "number-set": "NS",
  "binary-set": "BS",
} as const satisfies Record<DocumentType, string>;

export type TypeCode = (typeof TYPE_CODES)[DocumentType];

export const TYPES_BY_CODE: ReadonlyMap<string, DocumentType> = new Map(
  Object.entries(TYPE_CODES).map(([type, code]) => [code, type as DocumentType]),
);

export function codeOf(value: Document): TypeCode {
  return TYPE_CODES[typeOf(value)];
}
