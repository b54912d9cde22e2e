import { RingletError } from "../base/errors.js";
import { checkValueBytes } from "../base/limits.js";
import { checkKnowsAbsence, latestExpiry } from "../client/items.js";
import type { PutOptions } from "../client/options.js";
import type { Reading, WriteResult } from "../client/quorum-operations.js";
import { kindOf } from "../client/sniff.js";
import { type Content, NEVER, type ValueKind } from "../storage/content.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";
import { note, print, printJson } from "./terminal.js";

export interface ItemFlags extends ClusterFlags {
  readonly table: string;
}

export interface GetFlags extends ItemFlags {
  readonly r?: number;
  readonly sloppy?: true;
}

export interface PutFlags extends GetFlags, Pick<PutOptions, "w" | "ttl" | "after" | "ifVersion" | "ifAbsent"> {
  readonly type?: ValueKind;
}

/** How much of each conflicting value is shown without --json. */
const PREVIEW_LENGTH = 200;

export async function put(key: string, value: string | undefined, flags: PutFlags): Promise<void> {
  const bytes = value === undefined ? await readInput() : Buffer.from(value);
  const options = { ...writeOptions(flags), kind: flags.type ?? kindOf(bytes) };
  showWrite(await withCluster(flags, (db) => db.table(flags.table).put(key, bytes, options)), flags);
}

export async function remove(key: string, flags: PutFlags): Promise<void> {
  showWrite(await withCluster(flags, (db) => db.table(flags.table).delete(key, writeOptions(flags))), flags);
}

export async function increment(key: string, by: number, flags: PutFlags): Promise<void> {
  const { table, ttl, json } = flags;
  const item = await withCluster(flags, (db) => db.table(table).incrementItem(key, by, { ttl }, (result) => result));
  if (json) printJson(item);
  else print(String(item.value));
}

export async function get(key: string, flags: GetFlags): Promise<void> {
  const { table, r, sloppy, json } = flags;
  const reading = await withCluster(flags, (db) => db.table(table).read(key, { r, sloppy }, (read) => read));
  const { contents, version, basis } = reading;
  checkKnowsAbsence(reading);
  if (json) print(readingJson(key, reading));
  else if (basis !== "quorum") note("Too few replicas answered, so this may be out of date.");

  const [first] = contents;
  if (!first) throw new RingletError("not-found", `Table "${table}" has no key ${JSON.stringify(key)}`);
  if (contents.length > 1) {
    if (!json) note(...contents.map((content, i) => `${i + 1}. ${preview(content)}`));
    const way = `put the value to keep with --after ${version}`;
    throw new RingletError("conflict", `The key has ${contents.length} conflicting values: ${way}`);
  }
  if (json) return;
  process.stdout.write(first.bytes);
  if (process.stdout.isTTY && first.bytes.at(-1) !== 0x0a) print("");
}

async function readInput(): Promise<Buffer> {
  if (process.stdin.isTTY) note("Type the value, and end it with Ctrl-D.");
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of process.stdin) {
    length += chunk.length;
    checkValueBytes(length);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Only the flags that were given, as the client refuses a condition that is present but undefined. */
function writeOptions({ peer: _peer, json: _json, table: _table, type: _type, r: _r, ...given }: PutFlags): PutOptions {
  return given;
}

function showWrite(result: WriteResult, { json }: ClusterFlags): void {
  if (json) printJson(result);
  else if (result.sloppy) note("Too few replicas answered, so other peers hold this write for them.");
}

/** An absent key has a version too: a write after it cannot erase a concurrent first write. */
function readingJson(key: string, { contents, version, basis }: Reading): string {
  const [first] = contents;
  const expiry = latestExpiry(contents);
  const expiresAt = expiry === NEVER ? undefined : new Date(expiry);
  const kind = contents.length === 1 ? first?.kind : undefined;
  const kinds = contents.length > 1 ? contents.map((content) => content.kind) : undefined;
  const head = JSON.stringify({ key, version, expiresAt, sloppy: basis !== "quorum" || undefined, kind, kinds });
  if (!first) return head;
  const values = contents.map(valueJson);
  return `${head.slice(0, -1)},${values.length > 1 ? `"values":[${values}]` : `"value":${values}`}}`;
}

/** Stored JSON is never parsed, which would round large numbers. Its line breaks and tabs can only be spacing. */
function valueJson({ kind, bytes }: Content): string {
  if (kind === "json") return bytes.toString().replace(/[\t\n\r]/g, " ");
  return JSON.stringify(bytes.toString(kind === "text" ? "utf8" : "base64"));
}

function preview(content: Content): string {
  const text = content.kind === "binary" ? `${content.bytes.length} bytes of binary` : valueJson(content);
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}... (--json shows it all)` : text;
}
