// Patches and conditions on fields, shaped so that each means the same as a put or an increment that the checker knows.
import { isDeepStrictEqual } from "node:util";
import { hasCode, RingletError } from "../../base/errors.js";
import type { Item } from "../../client/items.js";
import type { PatchOptions, PutOptions, TouchOptions } from "../../client/options.js";
import type { Table } from "../../client/table.js";
import { COMMANDS, hasFeature } from "../../ring/features.js";
import type { Key } from "../../ring/keys.js";
import type { Via } from "./history.js";
import type { Answer, Caller } from "./recorder.js";

export interface Seen {
  readonly value: string;
  readonly version: string;
}

/** Not while a peer of release 0.1.0 is in the cluster. */
export function hasCommands({ db }: Caller): boolean {
  return hasFeature(db.origin.map, COMMANDS);
}

/** `expected` is `null` for absence. No text is written twice, so a condition on it is as exact as one on the version. */
export function conditionOf(
  expected: Seen | null | undefined,
  via: Via,
): Pick<PutOptions, "if" | "ifAbsent" | "ifVersion"> {
  if (expected === undefined) return {};
  if (via) return { if: { text: expected ? expected.value : { exists: false } } };
  return expected ? { ifVersion: expected.version } : { ifAbsent: true };
}

/** Sets every field, and so must get just this document back, however often the request was sent. */
export async function patchTo(table: Table, key: Key, document: object, options: PatchOptions): Promise<Item<unknown>> {
  const item = await table.patch(key, { set: { ...document } }, { ...options, upsert: true });
  if (isDeepStrictEqual(item.value, document)) return item;
  throw new Error(`A patch to ${JSON.stringify(document)} gave ${JSON.stringify(item.value)}`);
}

/** With a bound, it needs the item to exist, and its absence counts as a failed condition. */
export function patchCount(
  table: Table,
  key: Key,
  max: number | undefined,
  options: PatchOptions,
): Promise<Item<unknown>> {
  const guard = max === undefined ? { upsert: true } : { if: { count: { lt: max } } };
  return table.patch(key, { add: { count: 1 } }, { ...options, ...guard }).catch((error: unknown) => {
    throw max !== undefined && hasCode(error, "not-found")
      ? new RingletError("condition-failed", error.message)
      : error;
  });
}

/** The key's absence counts as a failed condition. */
export async function touchCount(table: Table, key: Key, options: TouchOptions): Promise<Answer> {
  const item = await table.touchItem(key, options, (touched) => touched);
  if (item) return { expiresAt: item.expiresAt };
  throw new RingletError("condition-failed", "The key is absent");
}
