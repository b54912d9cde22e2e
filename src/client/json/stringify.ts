import { invalid } from "../../base/errors.js";
import { checkValueBytes } from "../../base/limits.js";
import { isOrdinary, JsonNumber, literalOf, type Spellings } from "./numbers.js";

/** `JSON.stringify` recurses, so deeper values could overflow the stack. */
const MAX_NATIVE_DEPTH = 200;

/** An object or array that is being written. */
interface Open {
  readonly object: Record<string, unknown>;
  /** Absent for an array. */
  readonly keys: readonly string[] | undefined;
  /** The name of the nearest property that holds it. */
  readonly field: string;
  written: number;
}

/** JSON that reads back as the same value. Throws `invalid` if there is none. */
export function stringify(value: unknown, spellings?: Spellings): string {
  return !spellings && suitsNative(value, 0) ? JSON.stringify(value) : stringifyExactly(value, spellings);
}

function suitsNative(value: unknown, depth: number): boolean {
  if (typeof value === "number") return isOrdinary(value);
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean";
  if (value === null) return true;
  if (depth > MAX_NATIVE_DEPTH) return false;
  if (Array.isArray(value)) {
    for (const element of value) if (!suitsNative(element, depth + 1)) return false;
    return true;
  }
  if (!isPlain(value)) return false;
  for (const child of Object.values(value)) if (child !== undefined && !suitsNative(child, depth + 1)) return false;
  return true;
}

function stringifyExactly(root: unknown, spellings: Spellings | undefined): string {
  const parts: string[] = [];
  const numberFields = new Map<number, string>();
  const stack: Open[] = [];
  const parents = new Set<object>();
  const refuse = (what: string): never => {
    const path = stack.slice(0, 20).map(({ keys, written }) => keys?.[written - 1] ?? written - 1);
    const where = path.length > 0 ? `The value at ${path.join(".")}` : "The value";
    throw invalid(`${where} is ${what}, which would not read back the same from JSON`);
  };
  const write = (value: unknown, field: string): void => {
    if (value === null || typeof value === "string" || typeof value === "boolean") parts.push(JSON.stringify(value));
    else if (value instanceof JsonNumber) parts.push(value.text);
    else if (typeof value === "number") {
      if (!Number.isFinite(value)) refuse(String(value));
      numberFields.set(parts.push(literalOf(value)) - 1, field);
    } else if (typeof value !== "object") refuse(value === undefined ? "undefined" : `a ${typeof value}`);
    else open(value as Record<string, unknown>, field);
  };
  const open = (object: Record<string, unknown>, field: string): void => {
    const isArray = Array.isArray(object);
    if (parents.has(object)) refuse("a cycle");
    if (!isArray && !isPlain(object)) refuse(`a ${object.constructor?.name ?? "class instance"}`);
    // A property set to undefined reads back as undefined. In an array it would read back as null.
    const keys = isArray ? undefined : Object.keys(object).filter((key) => object[key] !== undefined);
    parents.add(object);
    stack.push({ object, keys, field, written: 0 });
    parts.push(isArray ? "[" : "{");
  };

  write(root, "");
  for (let top = stack.at(-1); top; top = stack.at(-1)) {
    const { object, keys, field } = top;
    // Every part takes a byte at least, so a value far over the limit is refused before it fills memory.
    checkValueBytes(parts.length);
    if (top.written === (keys ?? object).length) {
      parts.push(keys ? "}" : "]");
      parents.delete(object);
      stack.pop();
      continue;
    }
    const at = top.written++;
    const key = keys?.[at];
    if (at > 0) parts.push(",");
    if (key !== undefined) parts.push(`${JSON.stringify(key)}:`);
    write(object[key ?? at], key ?? field);
  }
  spellings?.restore(parts, numberFields);
  return parts.join("");
}

function isPlain(object: object): boolean {
  const prototype: object | null = Object.getPrototypeOf(object);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
