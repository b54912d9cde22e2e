import type { IncomingHttpHeaders } from "node:http";
import { RingletError } from "../base/errors.js";

export interface Conditions {
  after?: string;
  ifVersion?: string;
  ifAbsent?: true;
  idempotencyKey?: string;
}

/** A header that limits a write is obeyed or refused, never ignored: that would turn the write into an overwrite. */
export function conditionsOf(headers: IncomingHttpHeaders): Conditions {
  const conditions: Conditions = {};
  for (const name in headers) {
    const text = String(headers[name]);
    if (name === "ringlet-after") conditions.after = versionIn(text, "Ringlet-After");
    else if (name === "if-match") conditions.ifVersion = versionIn(text, "If-Match");
    else if (name === "idempotency-key") conditions.idempotencyKey = unquoted(text);
    else if (name === "if-none-match") {
      if (text !== "*") throw new RingletError("invalid", "On a write, If-None-Match must be *");
      conditions.ifAbsent = true;
    } else if (name.startsWith("ringlet-") || name === "if-unmodified-since" || name === "content-range") {
      throw new RingletError(
        "invalid",
        `A write does not take the header ${name}: its conditions are Ringlet-After, If-Match and If-None-Match`,
      );
    }
  }
  return conditions;
}

/** Whether the reader's cache holds this version already. */
export function isCached(headers: IncomingHttpHeaders, version: string): boolean {
  return headers["if-none-match"]?.split(",").some((tag) => unquoted(tag.trim()) === version) ?? false;
}

export function checkReadHeaders(headers: IncomingHttpHeaders): void {
  if (headers["if-match"] === undefined && headers["ringlet-after"] === undefined) return;
  throw new RingletError("invalid", "If-Match and Ringlet-After are for writes: leave them out of a read");
}

function versionIn(text: string, header: string): string {
  const version = unquoted(text);
  if (version === "*") throw new RingletError("invalid", `${header}: * is not supported: give the ETag of a read`);
  if (version !== "") return version;
  throw new RingletError("invalid", `The header ${header} is empty: give it the ETag of a read or a write of this key`);
}

/** A proxy that compresses a response marks its ETag as weak. */
function unquoted(tag: string): string {
  return /^(?:W\/)?"(.*)"$/.exec(tag)?.[1] ?? tag;
}
