// One line of DynamoDB's export to S3, in the format "DynamoDB JSON".
import { invalid } from "../base/errors.js";
import type { Content } from "../model/content.js";
import { expiryIn } from "../model/item-rules.js";
import type { Key } from "../ring/keys.js";
import type { DynamoTable } from "./tables/table.js";
import { checkIndexKeys, contentOf } from "./values/items.js";
import { keyOfItem } from "./values/keys.js";
import { readItem } from "./values/read.js";

export function isExportedItem(line: string): boolean {
  return /^\s*\{\s*"Item"\s*:/.test(line);
}

/** What a PutItem of the line's item would store. */
export function storedFormOf(
  line: { Item?: unknown },
  table: DynamoTable | undefined,
  now: number,
): { key: Key; contents: Content[] } {
  if (!table) throw invalid("This is a DynamoDB export, so its table must first be made with CreateTable");
  const { schema, rules } = table;
  const item = readItem(line.Item);
  const key = keyOfItem(schema, item);
  checkIndexKeys(item, rules);
  const content = contentOf(item);
  if (rules.expiryField === undefined) return { key, contents: [content] };
  return { key, contents: [{ ...content, expiresAt: expiryIn(item, rules.expiryField, now) }] };
}
