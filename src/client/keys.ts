import { inspect } from "node:util";
import { RingletError } from "../base/errors.js";
import type { Key } from "../ring/keys.js";
import type { Eventually } from "./format.js";
import { SchemaError } from "./schema.js";

const MAX_SHOWN_LENGTH = 3200;

/** A request may be planned long after its call, when the caller has reused the pair. */
export function copyKey(key: Key): Key {
  return Array.isArray(key) ? (key.slice() as unknown as Key) : key;
}

/** Differs between any two keys. It takes invalid ones too, for their errors. */
export function nameOf(key: Key): string {
  const nameOfPart = (part: unknown): string => (typeof part === "string" ? JSON.stringify(part) : inspect(part));
  return Array.isArray(key) ? `[${key.map(nameOfPart).join(", ")}]` : nameOfPart(key);
}

/** The same failure, with the key in its message. A subclass, or an error of the caller's own, is left as it is. */
export function aboutKey(key: Key, error: unknown): unknown {
  if (error instanceof SchemaError) return Object.assign(error, { key });
  if (!(error instanceof RingletError) || error.name !== "RingletError") return error;
  const message = `Key ${nameOf(key).slice(0, MAX_SHOWN_LENGTH)}: ${error.message}`;
  const options = "cause" in error ? { cause: error.cause } : undefined;
  return Object.assign(new RingletError(error.code, message, options), error, { key });
}

/** Runs `work`, and names the key in its failure, whether that comes now or later. */
export function forKey<T>(key: Key, work: () => Eventually<T>): Eventually<T> {
  const fail = (error: unknown): never => {
    throw aboutKey(key, error);
  };
  try {
    const result = work();
    return result instanceof Promise ? result.catch(fail) : result;
  } catch (error) {
    return fail(error);
  }
}
