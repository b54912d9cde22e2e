import { Buffer, isUtf8 } from "node:buffer";
import { isUint8Array } from "node:util/types";
import { messageOf, RingletError } from "../base/errors.js";
import { checkValueBytes } from "../base/limits.js";
import { type Content, NEVER, type ValueKind } from "../storage/content.js";
import { documentOf } from "../storage/terms.js";

/** Deeper nesting would overflow the stack, here or in whatever reads the value. */
const MAX_DEPTH = 1000;

/** Strings are text, a `Uint8Array` is binary, and the rest is JSON. */
export function encodeValue(value: unknown): Content {
  if (isUint8Array(value)) return encodeBytes(value, "binary");
  if (typeof value !== "string") {
    checkSurvivesJson(value, [], []);
    return sized("json", Buffer.from(JSON.stringify(value)));
  }
  if (!value.isWellFormed())
    throw new RingletError("invalid", "The text has a lone surrogate, which UTF-8 cannot hold");
  return sized("text", Buffer.from(value));
}

/** Bytes that are stored as they are, once they prove to be of their kind. */
export function encodeBytes(bytes: Uint8Array, kind: ValueKind): Content {
  // Copied, because a retry may send them after the caller has reused its buffer.
  const content = sized(kind, Buffer.from(bytes));
  if (kind !== "binary" && !isUtf8(bytes)) {
    throw new RingletError("invalid", `The value is not UTF-8, so it cannot be ${kind}: store it as binary`);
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

export function decodeValue({ kind, bytes }: Content): unknown {
  if (kind === "binary") return new Uint8Array(bytes);
  const text = bytes.toString();
  if (kind === "text") return text;
  checkNumbersFit(text);
  return parseJson(text);
}

function sized(kind: ValueKind, bytes: Buffer): Content {
  checkValueBytes(bytes.length);
  return { kind, expiresAt: NEVER, bytes };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new RingletError("invalid", `The value is not valid JSON: ${messageOf(error)}`);
  }
}

function checkSurvivesJson(value: unknown, path: (string | number)[], parents: object[]): void {
  const refuse = (what: string): never => {
    const where = path.length > 0 ? `The value at ${path.slice(0, 20).join(".")}` : "The value";
    throw new RingletError("invalid", `${where} is ${what}, which would not read back the same from JSON`);
  };
  if (value === null || typeof value === "string" || typeof value === "boolean") return;
  if (typeof value === "number") {
    if (Object.is(value, -0)) refuse("-0");
    if (!Number.isFinite(value)) refuse(String(value));
    if (isInexactInteger(String(value))) refuse("an integer above 2^53");
    return;
  }
  if (typeof value !== "object") refuse(value === undefined ? "undefined" : `a ${typeof value}`);
  const object = value as Record<string, unknown>;
  if (parents.includes(object)) refuse("a cycle");
  if (parents.push(object) > MAX_DEPTH) refuse(`nested over ${MAX_DEPTH} deep`);
  const isArray = Array.isArray(object);
  const prototype: object | null = Object.getPrototypeOf(object);
  if (!isArray && prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    refuse(`a ${object.constructor?.name ?? "class instance"}`);
  }
  for (const key of isArray ? object.keys() : Object.keys(object)) {
    const child = object[key];
    // A property set to undefined reads back as undefined. In an array it would read back as null.
    if (child === undefined && !isArray) continue;
    path.push(key);
    checkSurvivesJson(child, path, parents);
    path.pop();
  }
  parents.pop();
}

const MAY_NOT_FIT = /\d{16}|[eE]\+?\d{3}/;
const STRINGS_AND_NUMBERS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Other writers may store numbers that JavaScript would silently round. */
function checkNumbersFit(json: string): void {
  if (!MAY_NOT_FIT.test(json)) return;
  for (const [token] of json.matchAll(STRINGS_AND_NUMBERS)) {
    if (token.startsWith('"') || (Number.isFinite(Number(token)) && !isInexactInteger(token))) continue;
    throw new RingletError(
      "invalid",
      `The stored JSON has the number ${token.slice(0, 40)}, which JavaScript would change: read it with { raw: true }`,
    );
  }
}

function isInexactInteger(literal: string): boolean {
  return literal.length > 15 && /^-?\d+$/.test(literal) && !Number.isSafeInteger(Number(literal));
}
