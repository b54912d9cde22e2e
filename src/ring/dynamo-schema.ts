// What the DynamoDB API knows of a table. It is one of the table's options, so backups and restores carry it.
import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { invalid, RingletError } from "../base/errors.js";

export const MAX_TAGS = 50;
export const MAX_GLOBAL_INDEXES = 20;
export const MAX_LOCAL_INDEXES = 5;
export const MAX_INCLUDED = 100;
export const KEY_TYPES = ["S", "N", "B"] as const;
export const PROJECTION_TYPES = ["ALL", "KEYS_ONLY", "INCLUDE"] as const;
export const VIEW_TYPES = ["NEW_IMAGE", "OLD_IMAGE", "NEW_AND_OLD_IMAGES", "KEYS_ONLY"] as const;

// The map is sent whole at every epoch, so every text and list is bounded.
const text = v.pipe(v.string(), v.maxLength(256));
const whole = v.pipe(v.number(), v.integer());
const time = v.pipe(whole, v.minValue(0), v.maxValue(2 ** 48));
const attribute = v.object({ name: text, type: v.picklist(KEY_TYPES) });
const units = v.object({ read: whole, write: whole });

const keys = { hash: attribute, range: v.optional(attribute) };
/** Stored and reported. Nothing is throttled by them. */
const capacities = { provisioned: v.optional(units), onDemand: v.optional(units) };

const index = v.object({
  name: text,
  global: v.boolean(),
  ...keys,
  projection: v.picklist(PROJECTION_TYPES),
  included: v.pipe(v.array(text), v.maxLength(MAX_INCLUDED)),
  ...capacities,
});

export const dynamoSchema = v.object({
  id: text,
  createdAt: time,
  /** Rises by one with each change, so that two changes made at once cannot undo each other. */
  revision: whole,
  /** Names the call that made the latest change, so that its retry is known. */
  call: text,
  ...keys,
  /** One counts only while the table has the index that serves it. */
  indexes: v.pipe(v.array(index), v.maxLength(MAX_GLOBAL_INDEXES + MAX_LOCAL_INDEXES)),
  ...capacities,
  tableClass: v.optional(text),
  tags: v.pipe(v.array(v.object({ key: text, value: text })), v.maxLength(MAX_TAGS)),
  /** It changed after the revision `since`, and is `settled` once the items that were there by then follow it too. */
  ttl: v.optional(v.object({ attribute: text, enabled: v.boolean(), since: whole, settled: v.boolean() })),
  stream: v.optional(v.object({ view: v.picklist(VIEW_TYPES), since: time })),
});

export type DynamoSchema = v.InferOutput<typeof dynamoSchema>;
export type DynamoIndex = DynamoSchema["indexes"][number];

/** Throws unless `next` is the revision after `held`, or a repeat of it. */
export function checkRevision(held: DynamoSchema | undefined, next: DynamoSchema): void {
  if (!held) throw invalid("dynamodb is set when a table is created: make one with CreateTable");
  if (JSON.stringify(held) === JSON.stringify(next)) return;
  if (held.id !== next.id || held.revision + 1 !== next.revision) {
    throw new RingletError("conflict", "The table has changed since it was described: describe it again");
  }
  if (!isDeepStrictEqual([held.hash, held.range], [next.hash, next.range])) {
    throw invalid("A table's key attributes are set when it is created");
  }
}
