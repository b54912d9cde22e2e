import { isUtf8 } from "node:buffer";
import type { ValueKind } from "../model/content.js";

/** An object, an array, or a number with no exponent or leading zero: `1e5` and `01234` are more often names. */
const LOOKS_LIKE_JSON = /^\s*(?:[[{]|-?(?:0|[1-9]\d*)(?:\.\d+)?\s*$)/;

/** The kind of a value whose sender did not say. */
export function kindOf(bytes: Uint8Array): ValueKind {
  if (!isUtf8(bytes)) return "binary";
  const text = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
  if (!LOOKS_LIKE_JSON.test(text)) return "text";
  try {
    JSON.parse(text);
    return "json";
  } catch {
    return "text";
  }
}
