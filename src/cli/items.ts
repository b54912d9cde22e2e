import { RingletError } from "../base/errors.js";
import { checkValueBytes } from "../base/limits.js";
import { patchIn } from "../client/commands.js";
import { checkKnowsAbsence } from "../client/items.js";
import type { PutOptions, ReadOptions } from "../client/options.js";
import type { WriteResult } from "../client/session/quorum-operations.js";
import type { Table } from "../client/table.js";
import { encodeBytes, kindOf } from "../client/values.js";
import { parsePatchBody } from "../http/patches.js";
import { itemJson } from "../http/readings.js";
import type { Content, ValueKind } from "../model/content.js";
import { mergePatchOf } from "../model/patch-source.js";
import type { Key, KeyParts } from "../ring/keys.js";
import { withCluster } from "./connection.js";
import { type ClusterFlags, withoutClusterFlags } from "./flags.js";
import { keyText, note, print, printJson } from "./terminal.js";
import { oneLine, preview } from "./values.js";

export interface ItemFlags extends ClusterFlags {
  readonly table: string;
  readonly sort?: string;
}

interface ValueFlags
  extends ItemFlags,
    ReadOptions,
    Pick<PutOptions, "w" | "ttl" | "after" | "ifVersion" | "ifAbsent" | "if"> {
  readonly type?: ValueKind;
  readonly merge?: true;
}

export async function put(key: string, value: string | undefined, flags: ValueFlags): Promise<void> {
  const bytes = value === undefined ? await readInput() : Buffer.from(value);
  const options = { ...writeOptions(flags), kind: flags.type ?? kindOf(bytes) };
  showWrite(await withItem(key, flags, (table, item) => table.put(item, bytes, options)), flags);
}

export async function remove(key: string, flags: ValueFlags): Promise<void> {
  showWrite(await withItem(key, flags, (table, item) => table.delete(item, writeOptions(flags))), flags);
}

export async function increment(key: string, by: number, flags: ValueFlags): Promise<void> {
  const options = writeOptions(flags);
  const sum = await withItem(key, flags, (table, item) => table.incrementItem(item, by, options, (result) => result));
  if (flags.json) printJson(sum);
  else print(String(sum.value));
}

export async function patch(key: string, text: string | undefined, flags: ValueFlags): Promise<void> {
  const input = text === undefined ? await readInput() : Buffer.from(text);
  const source = encodeBytes(input, "json").bytes.toString();
  const given = writeOptions(flags);
  const { patch, options } = flags.merge
    ? { patch: patchIn(source, mergePatchOf), options: given }
    : parsePatchBody(source, given);
  const [reading, item] = await withItem(
    key,
    flags,
    async (table, item) => [await table.patchItem(item, patch, options), item] as const,
  );
  const sort = typeof item === "string" ? undefined : item[1];
  print(oneLine(flags.json ? itemJson({ key, sort }, reading) : (reading.contents[0] as Content).bytes));
}

export async function touch(key: string, flags: ValueFlags & { readonly ttl: string }): Promise<void> {
  const options = { ...writeOptions(flags), ttl: flags.ttl };
  const touched = await withItem(key, flags, (table, item) => table.touchItem(item, options, (result) => result));
  if (!touched) throw absent(flags, { key, sort: flags.sort });
  if (flags.json) printJson(touched);
}

export async function get(key: string, flags: ValueFlags): Promise<void> {
  const { r, sloppy, json } = flags;
  const [reading, item] = await withItem(key, flags, (table, item) =>
    table.read(item, { r, sloppy }, (read) => [read, item] as const),
  );
  const sort = typeof item === "string" ? undefined : item[1];
  const { contents, version, basis } = reading;
  checkKnowsAbsence(reading);
  // An absent key has a version too: a write after it cannot erase a concurrent first write.
  if (json) print(oneLine(itemJson({ key, sort }, reading)));
  else if (basis !== "quorum") note("Too few replicas answered, so this may be out of date.");

  const [first] = contents;
  if (!first) throw absent(flags, { key, sort });
  if (contents.length > 1) {
    if (!json) note(...contents.map((content, i) => `${i + 1}. ${preview(content)}`));
    const way = `put the value to keep with --after ${version}`;
    throw new RingletError("conflict", `The key has ${contents.length} conflicting values: ${way}`);
  }
  if (json) return;
  process.stdout.write(first.bytes);
  if (process.stdout.isTTY && first.bytes.at(-1) !== 0x0a) print("");
}

function absent({ table }: ItemFlags, key: KeyParts): RingletError {
  return new RingletError("not-found", `Table "${table}" has no key ${keyText(key)}`);
}

function withItem<T>(key: string, flags: ItemFlags, work: (table: Table, item: Key) => Promise<T>): Promise<T> {
  return withCluster(flags, async (db) => {
    const table = db.table(flags.table);
    return work(table, await table.parseKey(key, flags.sort));
  });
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
function writeOptions(flags: ValueFlags): PutOptions {
  const { table: _table, sort: _sort, type: _type, merge: _merge, r: _r, ...given } = withoutClusterFlags(flags);
  return given;
}

function showWrite(result: WriteResult, { json }: ClusterFlags): void {
  if (json) printJson(result);
  else if (result.sloppy) note("Too few replicas answered, so other peers hold this write for them.");
}
