// What a command demands of the item that it leaves. Only the owner sees a patch's result, so the rules travel to it.
import type { Reader, Writer } from "../base/bytes.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import { textOf, utf8Of } from "../ring/ordered-bytes.js";
import { LAST_DATE_MS, NEVER } from "./content.js";
import { JsonNumber } from "./decimal.js";
import { type Document, isMembers, isScalar, type Members, SCALAR_TYPES, type ScalarType, typeOf } from "./document.js";
import { measure, scalarSize } from "./document-size.js";
import { childOf, MAX_PATH_STEPS } from "./path.js";

/** If the item has this member, it has this type, and 1 to `maxBytes` bytes. */
export interface FieldRule {
  readonly name: string;
  readonly type: ScalarType;
  readonly maxBytes: number;
}

export interface ItemRules {
  /** As `measure` counts it. */
  readonly maxSize: number;
  readonly fields: readonly FieldRule[];
  /** The member that holds the item's expiry, in seconds since 1970. */
  readonly expiryField: string | undefined;
}

export const LOOSEST_RULES: ItemRules = { maxSize: MAX_VALUE_BYTES, fields: [], expiryField: undefined };

export interface Breach {
  readonly outcome: "not-a-document" | "too-large" | "too-deep" | "bad-field";
  /** The size so far, or the index of the field's rule. */
  readonly number: number;
}

/** A time that far back is more likely a duration, or something else that is no expiry. */
const MAX_EXPIRY_AGE_MS = 5 * 365.25 * 86_400_000;

/** A field that the patch left alone is not judged: it may be older than its rule, and would block every update. */
export function breachOf(rules: ItemRules, item: Document, before: Document): Breach | undefined {
  if (!isMembers(item)) return { outcome: "not-a-document", number: 0 };
  const { size, depth } = measure(item, rules.maxSize);
  if (size > rules.maxSize) return { outcome: "too-large", number: size };
  if (depth > MAX_PATH_STEPS) return { outcome: "too-deep", number: 0 };
  const number = rules.fields.findIndex(
    (rule) => item.get(rule.name) !== childOf(before, rule.name) && !obeys(item, rule),
  );
  return number < 0 ? undefined : { outcome: "bad-field", number };
}

export function obeys(item: Members, { name, type, maxBytes }: FieldRule): boolean {
  const value = item.get(name);
  if (value === undefined) return true;
  if (!isScalar(value) || typeOf(value) !== type) return false;
  const size = scalarSize(value);
  return size > 0 && size <= maxBytes && (typeof value !== "string" || value.isWellFormed());
}

/** `NEVER` unless the field is a number, and a credible time. */
export function expiryIn(item: Document | undefined, field: string, now: number): number {
  const seconds = childOf(item, field);
  const time = seconds instanceof JsonNumber ? Math.ceil(Number(seconds.text) * 1000) : NEVER;
  return time > Math.max(0, now - MAX_EXPIRY_AGE_MS) && time <= LAST_DATE_MS ? time : NEVER;
}

export function writeRules(writer: Writer, { maxSize, fields, expiryField = "" }: ItemRules): void {
  writer.u32(maxSize).latin1(utf8Of(expiryField));
  writer.list(fields, (_, { name, type, maxBytes }) => {
    writer.latin1(utf8Of(name)).u8(SCALAR_TYPES.indexOf(type)).u32(maxBytes);
  });
}

export function readRules(reader: Reader): ItemRules {
  return {
    maxSize: Math.min(reader.u32(), MAX_VALUE_BYTES),
    expiryField: textOf(reader.latin1()) || undefined,
    fields: reader.list(() => ({
      name: textOf(reader.latin1()),
      type: reader.oneOf(SCALAR_TYPES),
      maxBytes: reader.u32(),
    })),
  };
}
