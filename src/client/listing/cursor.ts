import { createHash } from "node:crypto";
import { invalid } from "../../base/errors.js";
import { MAX_VALUE_BYTES } from "../../base/limits.js";

const FORMAT = "\x01";
const CHECK_BYTES = 8;
/** A cursor between two long values of an `orderBy` holds all that they have in common. */
const MAX_CURSOR_LENGTH = 2 * MAX_VALUE_BYTES;

/** A place in a listing's order, behind a check that ties it to one query. It names no peer and no range. */
export function encodeCursor(place: string, identity: string): string {
  const check = createHash("sha256")
    .update(JSON.stringify([identity, place]))
    .digest();
  return Buffer.from(FORMAT + check.toString("latin1", 0, CHECK_BYTES) + place, "latin1").toString("base64url");
}

export function decodeCursor(cursor: string, identity: string): string {
  const place = Buffer.from(cursor.slice(0, MAX_CURSOR_LENGTH), "base64url").toString("latin1", 1 + CHECK_BYTES);
  if (encodeCursor(place, identity) === cursor) return place;
  throw invalid("That cursor is damaged or belongs to another query: repeat the query that gave it");
}
