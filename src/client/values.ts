import { Buffer, isAscii, isUtf8 } from "node:buffer";
import { isUint8Array } from "node:util/types";
import { invalid } from "../base/errors.js";
import { checkValueBytes } from "../base/limits.js";
import { type Content, NEVER, type ValueKind } from "../model/content.js";
import { documentOf } from "../model/indexed-values.js";
import type { Spellings } from "./json/numbers.js";
import { parseExactly, parseJson, unfitNumberIn } from "./json/parse.js";
import { stringify } from "./json/stringify.js";

/** An object, an array, or a number with no exponent or leading zero: `1e5` and `01234` are more often names. */
const LOOKS_LIKE_JSON = /^\s*(?:[[{]|-?(?:0|[1-9]\d*)(?:\.\d+)?\s*$)/;

/** Below this, asking whether a text is ASCII takes longer than it saves. */
const LONG_TEXT_BYTES = 2048;
/** Node keeps a Latin-1 string of about 1 MB outside the heap, and a stream of those sets off full garbage collections. */
const MAX_LATIN1_BYTES = 1_000_000;

/** Strings are text, a `Uint8Array` is binary, and the rest is JSON. */
export function encodeValue(value: unknown, spellings?: Spellings): Content {
  if (isUint8Array(value)) return encodeBytes(value, "binary");
  if (typeof value !== "string") return encodeJson(value, spellings);
  return sized("text", utf8Of(value));
}

/** The value of a put, which may come with its `kind`. */
export function contentOf(value: unknown, kind: ValueKind | undefined): Content {
  if (kind === undefined) return encodeValue(value);
  if (isUint8Array(value)) return encodeBytes(value, kind);
  throw invalid("The option kind is for a Uint8Array: other values have their own kind");
}

/** A codec's text. If it is JSON it is stored as such, so that indexes and other clients can see into it. */
export function encodeText(text: string): Content {
  const bytes = utf8Of(text);
  return sized(kindOf(bytes), bytes);
}

function utf8Of(text: string): Buffer {
  if (!text.isWellFormed()) throw invalid("The text has a lone surrogate, which UTF-8 cannot hold");
  return Buffer.from(text);
}

export function encodeJson(value: unknown, spellings?: Spellings): Content {
  return sized("json", Buffer.from(stringify(value, spellings)));
}

/** Bytes that are stored as they are, once they prove to be of their kind. */
export function encodeBytes(bytes: Uint8Array, kind: ValueKind): Content {
  // Copied, because a retry may send them after the caller has reused its buffer.
  const content = sized(kind, Buffer.from(bytes));
  if (kind !== "binary" && !isUtf8(bytes)) {
    throw invalid(`The value is not UTF-8, so it cannot be ${kind}: store it as binary`);
  }
  if (kind === "json") parseJson(content.bytes.toString());
  return content;
}

/**
 * Peers never look inside a value, so a program that writes the protocol itself can mislabel one. Set into a listing or
 * a backup as JSON or text, it would garble the items around it. Such a value is shown as the bytes that it is.
 */
export function trueToKind(content: Content): Content {
  const { kind, bytes } = content;
  const isTrue =
    kind === "json" ? isUtf8(bytes) && documentOf(content) !== undefined : kind !== "text" || isUtf8(bytes);
  return isTrue ? content : { ...content, kind: "binary" };
}

/** Never throws, so that one item cannot stop a listing. A number that JavaScript cannot hold is a `JsonNumber`. */
export function decodeValue({ kind, bytes }: Content, spellings?: Spellings): unknown {
  if (kind === "binary") return new Uint8Array(bytes);
  const text = textIn(bytes);
  if (kind === "text") return text;
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // It was mislabelled: see `trueToKind`.
    return new Uint8Array(bytes);
  }
  return spellings || unfitNumberIn(text) ? parseExactly(text, spellings) : value;
}

/** Refuses a value that has no plain form in JavaScript. */
export function decodeStrictly(content: Content): unknown {
  if (content.kind !== "json") return decodeValue(content);
  const text = textIn(content.bytes);
  const unfit = unfitNumberIn(text);
  if (unfit === undefined) return parseJson(text);
  throw invalid(
    `The stored JSON has the number ${unfit.slice(0, 40)}, which JavaScript would change: read it with { raw: true }`,
  );
}

/** ASCII reads the same as Latin-1, which Node copies without decoding. */
function textIn(bytes: Buffer): string {
  const { length } = bytes;
  return length >= LONG_TEXT_BYTES && length <= MAX_LATIN1_BYTES && isAscii(bytes)
    ? bytes.toString("latin1")
    : bytes.toString();
}

function sized(kind: ValueKind, bytes: Buffer): Content {
  checkValueBytes(bytes.length);
  return { kind, expiresAt: NEVER, bytes };
}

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
