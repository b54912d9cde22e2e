import { RingletError } from "../base/errors.js";
import { ConflictError, checkKnowsAbsence, latestExpiry } from "../client/items.js";
import type { Row } from "../client/listing/listing.js";
import type { Reading } from "../client/session/quorum-operations.js";
import { trueToKind } from "../client/values.js";
import { type Content, NEVER } from "../model/content.js";
import type { Table } from "../ring/cluster-map.js";
import { keyAt } from "../ring/keys.js";
import { errorMember, statusOf } from "./replies.js";

const COMMA = Buffer.from(",");
const BRACE = Buffer.from("}");
export const NOT_FOUND = new RingletError("not-found", "The key has no value");

/** Why a reading is not one plain value, if it is not. */
export function troubleWith(reading: Reading): RingletError | undefined {
  const { contents, version } = reading;
  if (contents.length === 1) return undefined;
  checkKnowsAbsence(reading);
  return contents.length === 0 ? NOT_FOUND : new ConflictError([...contents], version);
}

export function expiryOf({ contents }: Reading): string | undefined {
  const expiry = latestExpiry(contents);
  return expiry === NEVER ? undefined : new Date(expiry).toISOString();
}

/** A reading as JSON. A batch's result carries its status, and a whole response does not. */
export function readingJson(reading: Reading, { withStatus }: { withStatus: boolean }): Buffer {
  const trouble = troubleWith(reading);
  const status = withStatus ? (trouble ? statusOf(trouble) : 200) : undefined;
  return itemJson({ status }, reading, trouble ? `,${errorMember(trouble)}` : "");
}

/** An item of a list. A conflict is no error there. */
export function rowJson({ position, reading }: Row, table: Table): Buffer {
  return itemJson(keyAt(table, position), reading);
}

/** The members of `first`, then those of the reading, with the JSON text `more` before its values. */
export function itemJson(first: object, reading: Reading, more = ""): Buffer {
  const { version, basis } = reading;
  const contents = reading.contents.map(trueToKind);
  const [content] = contents;
  const expiry = expiryOf(reading);
  // By hand, as spreading these into one object took longer than reading the item. None of them needs escaping.
  let head = JSON.stringify(first).slice(0, -1);
  head += `${head === "{" ? "" : ","}"version":"${version}"`;
  if (expiry) head += `,"expiresAt":"${expiry}"`;
  if (basis !== "quorum") head += ',"sloppy":true';
  if (!content) return Buffer.from(`${head}${more}}`);
  if (contents.length === 1)
    return joined([`${head},"kind":"${content.kind}"${more},"value":`, valueJson(content), BRACE]);
  const kinds = JSON.stringify(contents.map(({ kind }) => kind));
  return jsonList(`${head},"kinds":${kinds}${more},"values":`, contents.map(valueJson), "}");
}

/** An array of elements that are JSON already, between two pieces of text. */
export function jsonList(before: string, elements: readonly Buffer[], after: string): Buffer {
  const pieces: (string | Buffer)[] = [`${before}[`];
  for (const element of elements) {
    if (pieces.length > 1) pieces.push(COMMA);
    pieces.push(element);
  }
  pieces.push(`]${after}`);
  return joined(pieces);
}

/** Stored JSON goes in as it is. Parsing it would round its numbers. */
export function valueJson({ kind, bytes }: Content): Buffer {
  return kind === "json" ? bytes : Buffer.from(JSON.stringify(bytes.toString(kind === "text" ? "utf8" : "base64")));
}

/** Not as text: a hundred large values could pass the longest string that JavaScript allows. */
function joined(pieces: readonly (string | Buffer)[]): Buffer {
  return Buffer.concat(pieces.map((piece) => (typeof piece === "string" ? Buffer.from(piece) : piece)));
}
