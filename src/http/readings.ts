import { RingletError } from "../base/errors.js";
import { ConflictError, checkKnowsAbsence, latestExpiry } from "../client/items.js";
import type { Reading } from "../client/quorum-operations.js";
import { type Content, NEVER } from "../storage/content.js";
import { errorMember, statusOf } from "./replies.js";

const NOT_FOUND = new RingletError("not-found", "The key has no value");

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
  const { contents, version, basis } = reading;
  const trouble = troubleWith(reading);
  const [first] = contents;
  const head = JSON.stringify({
    status: withStatus ? (trouble ? statusOf(trouble) : 200) : undefined,
    version,
    expiresAt: expiryOf(reading),
    sloppy: basis === "quorum" ? undefined : true,
    ...(contents.length > 1 ? { kinds: contents.map(({ kind }) => kind) } : { kind: first?.kind }),
  });
  const pieces: (string | Buffer)[] = [head.slice(0, -1)];
  if (trouble) pieces.push(`,${errorMember(trouble)}`);
  if (contents.length > 1) {
    pieces.push(...contents.flatMap((content, index) => [index === 0 ? ',"values":[' : ",", valueJson(content)]), "]");
  } else if (first) pieces.push(',"value":', valueJson(first));
  // Not joined as text: a hundred large values could pass the longest string that JavaScript allows.
  return Buffer.concat([...pieces, "}"].map((piece) => (typeof piece === "string" ? Buffer.from(piece) : piece)));
}

/** Stored JSON goes in as it is. Parsing it would round its numbers. */
function valueJson({ kind, bytes }: Content): Buffer | string {
  return kind === "json" ? bytes : JSON.stringify(bytes.toString(kind === "text" ? "utf8" : "base64"));
}
