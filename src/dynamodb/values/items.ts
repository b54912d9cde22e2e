// Items as Ringlet stores them: each is a JSON object, with its key attributes among the rest.
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import { type Content, NEVER } from "../../model/content.js";
import { isMembers, type Members } from "../../model/document.js";
import { measure } from "../../model/document-size.js";
import { documentIn, printDocument } from "../../model/document-text.js";
import { type FieldRule, type ItemRules, obeys } from "../../model/item-rules.js";
import { type DynamoError, shown, validation } from "../errors.js";
import { fieldRulesOf, type KeySchema } from "./keys.js";
import { TYPE_CODES } from "./types.js";

export const MAX_ITEM_SIZE = 400 * 1024;

const NO_ATTRIBUTES: Members = new Map();

/** Ringlet's own interface can store a value that is no JSON object. Such an item has no attributes. */
export function itemIn(bytes: Buffer): Members {
  const document = bytes.length === 0 ? undefined : documentIn({ kind: "json", expiresAt: NEVER, bytes });
  return isMembers(document) ? document : NO_ATTRIBUTES;
}

export function itemSize(item: Members): number {
  return measure(item).size;
}

export function contentOf(item: Members): Content {
  if (measure(item, MAX_ITEM_SIZE).size > MAX_ITEM_SIZE) throw tooLarge();
  const bytes = Buffer.from(printDocument(item));
  if (bytes.length > MAX_VALUE_BYTES) throw tooLargeAsJson();
  return { kind: "json", expiresAt: NEVER, bytes };
}

/** What the owner checks for a table whose indexes have these keys. */
export function rulesOf(indexKeys: readonly KeySchema[], expiryField?: string): ItemRules {
  const fields = new Map<string, FieldRule>();
  for (const rule of indexKeys.flatMap(fieldRulesOf)) {
    if (rule.maxBytes <= (fields.get(rule.name) ?? rule).maxBytes) fields.set(rule.name, rule);
  }
  return { maxSize: MAX_ITEM_SIZE, fields: [...fields.values()], expiryField };
}

export function checkIndexKeys(item: Members, { fields }: ItemRules): void {
  for (const rule of fields) if (!obeys(item, rule)) throw badIndexKey(rule);
}

export function badIndexKey({ name, type, maxBytes }: FieldRule): DynamoError {
  const size = type === "number" ? "" : `, and 1 to ${maxBytes} bytes`;
  return validation(
    `The attribute ${shown(name)} is an index key, so it must have the type ${TYPE_CODES[type]}${size}`,
  );
}

/** Libraries that split or offload large items look for the first words. */
export function tooLarge(): DynamoError {
  return validation("Item size has exceeded the maximum allowed size of 400 KB (409,600 bytes)");
}

export function tooLargeAsJson(): DynamoError {
  return validation("Item size has exceeded the maximum allowed size: as JSON it is over 1 MiB");
}
