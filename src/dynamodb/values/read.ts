// Attribute values, as a request's JSON has them, to documents.
import { Binary } from "../../model/binary.js";
import type { JsonNumber } from "../../model/decimal.js";
import { decimal38, type NumberFault } from "../../model/decimal38.js";
import { type Document, type Members, type Scalar, ScalarSet } from "../../model/document.js";
import { MAX_PATH_STEPS } from "../../model/path.js";
import { type DynamoError, serialization, shown, validation } from "../errors.js";
import { TYPES_BY_CODE } from "./types.js";

const MAX_NAME_BYTES = 65_535;
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const NUMBER_FAULTS: Record<NumberFault, string> = {
  malformed: "is not a number",
  "too-precise": "has more than 38 significant digits",
  "too-high": "is too far from zero: a number's magnitude must be below 1E+126",
  "too-low": "is too close to zero: a number's magnitude must be at least 1E-130",
};

/** An item or a key. Its size is not checked here. */
export function readItem(wire: unknown): Members {
  return readMembers(wire, 1);
}

export function readValue(wire: unknown, depth = 1): Document {
  if (depth > MAX_PATH_STEPS) throw tooDeep();
  const fields = wire === null ? {} : objectOf(wire, "An attribute value");
  let code: string | undefined;
  // Some clients send every member of the union, with null in all but one.
  for (const name in fields) {
    if (fields[name] === null || !TYPES_BY_CODE.has(name)) continue;
    if (code) throw validation(`An attribute value has both ${code} and ${name}: it must have exactly one type`);
    code = name;
  }
  if (!code) throw validation("An attribute value is empty: it must have exactly one type, such as S or N");
  const inner = fields[code];
  switch (code) {
    case "S":
    case "N":
    case "B":
      return readScalar(code, inner);
    case "M":
      return readMembers(inner, depth + 1);
    case "L":
      return arrayOf(inner, code).map((element) => readValue(element, depth + 1));
    case "BOOL":
    case "NULL":
      if (typeof inner !== "boolean") throw serialization(`${code} must be a JSON boolean`);
      if (code === "NULL" && !inner) throw validation("The value of NULL must be true");
      return code === "NULL" ? null : inner;
    default:
      return readSet(code, inner);
  }
}

export function checkName(name: string): string {
  if (name === "") throw validation("An attribute name may not be empty");
  if (!name.isWellFormed()) throw validation(`The attribute name ${shown(name)} has a lone surrogate`);
  if (name.length * 3 <= MAX_NAME_BYTES || Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  throw validation(`The attribute name ${shown(name)} is over the limit of 65,535 bytes`);
}

export function objectOf(wire: unknown, what: string): Record<string, unknown> {
  if (typeof wire === "object" && wire !== null && !Array.isArray(wire)) return wire as Record<string, unknown>;
  throw serialization(`${what} must be a JSON object`);
}

export function arrayOf(wire: unknown, what: string): unknown[] {
  if (Array.isArray(wire)) return wire;
  throw serialization(`${what} must be a JSON array`);
}

export function stringOf(wire: unknown, what: string): string {
  if (typeof wire === "string") return wire;
  throw serialization(`${what} must be a JSON string`);
}

export function tooDeep(): DynamoError {
  return validation(`Lists and maps are nested past the limit of ${MAX_PATH_STEPS} levels`);
}

function readMembers(wire: unknown, depth: number): Members {
  const fields = objectOf(wire, "A map of attributes");
  const members = new Map<string, Document>();
  for (const name in fields) members.set(checkName(name), readValue(fields[name], depth));
  return members;
}

function readSet(code: string, wire: unknown): ScalarSet {
  const elements = arrayOf(wire, code).map((element) => readScalar(code[0] as string, element));
  const set = ScalarSet.of(elements);
  if (!set) throw validation(`A set (${code}) may not be empty`);
  if (set.elements.length < elements.length) throw validation(`A set (${code}) contains duplicates`);
  return set;
}

function readScalar(code: string, wire: unknown): Scalar {
  const text = stringOf(wire, code);
  return code === "S" ? text : code === "N" ? readNumber(text) : (Binary.parse(text) ?? readLooseBase64(text));
}

function readNumber(text: string): JsonNumber {
  const number = decimal38(text);
  if (typeof number === "string") throw validation(`The value ${shown(text)} ${NUMBER_FAULTS[number]}`);
  return number;
}

/** Node's decoder skips what it does not understand, which would store other bytes than were meant. */
function readLooseBase64(text: string): Binary {
  if (text.length % 4 === 0 && BASE64.test(text)) return Binary.of(Buffer.from(text, "base64"));
  throw serialization(`The binary value ${shown(text)} is not padded base64`);
}
