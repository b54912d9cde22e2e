// What the conditions that users write may compare a field with.
import { invalid } from "../base/errors.js";
import { Binary } from "./binary.js";
import { JsonNumber } from "./decimal.js";
import type { Scalar } from "./document.js";
import { BINARY_TAG } from "./document-tags.js";

/** Bytes are written as a document holds them. */
export type Operand = string | number | boolean | null | JsonNumber | { readonly $base64: string };

/** Stands for `Infinity`, which JSON lacks and which is a natural open bound. */
const HUGE = "1e999999999999";

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: object | null = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function isBinaryOperand(value: unknown): value is { readonly $base64: string } {
  return isPlainObject(value) && typeof value[BINARY_TAG] === "string" && Object.keys(value).length === 1;
}

export function scalarOf(field: string, operand: unknown): Scalar {
  if (operand === null || typeof operand === "boolean" || operand instanceof JsonNumber) return operand;
  if (typeof operand === "string" && operand.isWellFormed()) return operand;
  if (typeof operand === "number" && !Number.isNaN(operand)) {
    return new JsonNumber(Number.isFinite(operand) ? String(operand) : `${operand < 0 ? "-" : ""}${HUGE}`);
  }
  const binary = isBinaryOperand(operand) ? Binary.parse(operand[BINARY_TAG]) : operand;
  if (binary instanceof Binary) return binary;
  if (!binary && isBinaryOperand(operand)) throw invalid(`The ${BINARY_TAG} for ${field} is not padded base64`);
  const isSimple = operand === undefined || typeof operand === "number";
  const what = isSimple ? String(operand) : typeof operand === "string" ? "a lone surrogate" : `this ${typeof operand}`;
  throw invalid(`Compare ${field} with a string, a number, a boolean or null, not ${what}`);
}
