import { RingletError } from "../../base/errors.js";
import type { Key } from "../../ring/keys.js";
import { Cancelled } from "./scope.js";

export interface Subject {
  /** Absent in a call about the whole cluster. */
  readonly table?: string | undefined;
  /** Absent unless the call is about one item, or one key's items. */
  readonly key?: Key | undefined;
}

const blamed = new WeakSet<RingletError>();

/**
 * Rejects with the error as the caller should see it: with its table and key, and with the caller's frames in its stack.
 * An error made on a network event has none of those. One made after an `await` has them, as V8 then follows the
 * promises that wait on it. So a call that succeeds pays nothing.
 */
export async function blame(error: unknown, { table, key }: Subject): Promise<never> {
  // It takes two ticks for the caller's promise to follow this one.
  await undefined;
  await undefined;
  if (!(error instanceof RingletError) || error instanceof Cancelled || blamed.has(error)) throw error;
  // A copy, since many requests may fail with one object.
  const options = "cause" in error ? { cause: error.cause } : undefined;
  const copy: RingletError = Reflect.construct(Error, [error.message, options], error.constructor);
  Object.assign(copy, table !== undefined && { table }, key !== undefined && { key }, error);
  Error.captureStackTrace(copy, blame);
  blamed.add(copy);
  throw copy;
}
