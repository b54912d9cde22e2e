import type { IncomingHttpHeaders } from "node:http";
import { invalid } from "../base/errors.js";
import type { PutOptions } from "../client/options.js";

type Conditions = { -readonly [Name in "after" | "ifVersion" | "ifAbsent" | "idempotencyKey"]?: PutOptions[Name] };

/** For a write, whose route has already refused the conditions that it does not take. */
export function conditionsOf(headers: IncomingHttpHeaders): Conditions {
  const { "ringlet-after": after, "if-match": match, "if-none-match": noneMatch, "idempotency-key": key } = headers;
  const conditions: Conditions = {};
  if (after !== undefined) conditions.after = versionIn(String(after), "Ringlet-After");
  if (match !== undefined) conditions.ifVersion = versionIn(match, "If-Match");
  if (key !== undefined) conditions.idempotencyKey = unquoted(String(key));
  if (noneMatch === "*") conditions.ifAbsent = true;
  else if (noneMatch !== undefined) throw invalid("On a write, If-None-Match must be *");
  return conditions;
}

/** Whether the reader's cache holds this version already. */
export function isCached({ "if-none-match": tags }: IncomingHttpHeaders, version: string): boolean {
  return tags === "*" || (tags?.split(",").some((tag) => unquoted(tag.trim()) === version) ?? false);
}

function versionIn(text: string, header: string): string {
  const version = unquoted(text);
  if (version === "*") throw invalid(`${header}: * is not supported: give the ETag of a read`);
  if (version !== "") return version;
  throw invalid(`The header ${header} is empty: give it the ETag of a read or a write of this key`);
}

/** A proxy that compresses a response marks its ETag as weak. */
function unquoted(tag: string): string {
  return /^(?:W\/)?"(.*)"$/.exec(tag)?.[1] ?? tag;
}
