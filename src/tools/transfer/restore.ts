import { isDeepStrictEqual } from "node:util";
import { hasCode, messageOf, RingletError, toRingletError } from "../../base/errors.js";
import { unlessStopped } from "../../base/stopping.js";
import type { Database } from "../../client/database.js";
import { describeTable } from "../../client/descriptions.js";
import { Staging } from "../../client/staging.js";
import type { Table } from "../../client/table.js";
import { type ClusterMap, DEFAULT_TABLE } from "../../ring/cluster-map.js";
import { majority } from "../../ring/quorum.js";
import { checkUnprotected, optionsFor, requestFor } from "../../ring/table-request.js";
import type { Definition } from "./backup-file.js";
import { scanWhole } from "./export.js";
import { Loader, type LoadOptions } from "./loader.js";
import { readSelection, type Selection } from "./selection.js";
import type { Bytes } from "./text.js";

export interface Contents {
  readonly definitions: readonly Definition[];
  readonly items: number;
}

export interface RestoreOptions extends Selection {
  /** Throws unless these tables may be destroyed. It may hear of a table more than once. */
  approve(names: readonly string[]): Promise<void> | void;
  onProgress(items: number): void;
  readonly signal?: AbortSignal;
}

/** Reads and checks a whole backup, and gives what a restore would take of it. */
export async function contentsOf(input: Bytes, selection: Selection = {}): Promise<Contents> {
  const definitions = new Set<Definition>();
  let items = 0;
  for await (const { definition, entries } of readSelection(input, selection)) {
    definitions.add(definition);
    items += entries.length;
  }
  return { definitions: [...definitions], items };
}

/** The tables whose items or options a restore of these would destroy. */
export async function inTheWay(db: Database, map: ClusterMap, definitions: readonly Definition[]): Promise<string[]> {
  const names: string[] = [];
  for (const { table: name, options } of definitions) {
    const existing = map.tables.find((table) => table.name === name);
    if (!existing) continue;
    checkUnprotected(existing);
    // Every new cluster has `default`, with options that nobody chose.
    const differs = name !== DEFAULT_TABLE && !isDeepStrictEqual(requestFor(existing.options), options);
    const items = scanWhole(db, describeTable(existing), 1);
    if (differs || (await items.presented(() => true).toArray()).length > 0) names.push(name);
  }
  return names;
}

/** Makes every chosen table of the backup just what it was, or changes none. It reads its input once. */
export async function restore(db: Database, input: Bytes, options: RestoreOptions): Promise<Contents> {
  const { approve, signal } = options;
  const staging = new Staging(db.origin);
  let contents: Contents | undefined;
  try {
    await staging.checkAllowed();
    contents = await unlessStopped(load(db, staging, input, options), signal);
    // A table that was empty when its turn came may have been written to since.
    const map = await db.origin.latestMap();
    await unlessStopped(approve(await inTheWay(db, map, contents.definitions)), signal);
    await staging.swap(map);
    return contents;
  } catch (error) {
    const outcome = await staging.discard().catch(() => "unsettled" as const);
    if (outcome === "swapped" && contents) return contents;
    if (outcome === "unsettled" && staging.mayBeSwapped) {
      const message = `${messageOf(error)}. Either every table was restored or none was: run it again`;
      throw new RingletError("outcome-unknown", message);
    }
    throw unchanged(error, outcome === "unsettled" ? ". The next restore drops the hidden tables of this one" : "");
  }
}

async function load(db: Database, staging: Staging, input: Bytes, options: RestoreOptions): Promise<Contents> {
  const { approve, onProgress, signal } = options;
  const staged = new Map<Definition, Table>();
  const stage = async (definition: Definition): Promise<Table> => {
    await approve(await inTheWay(db, await db.origin.latestMap(), [definition]));
    if (staged.size === 0) await staging.dropLeftovers();
    signal?.throwIfAborted();
    const table = await staging.create(definition.table, definition.options);
    staged.set(definition, table);
    return table;
  };
  const loader = new Loader();
  try {
    for await (const { definition, entries } of readSelection(input, options)) {
      await loader.add(staged.get(definition) ?? (await stage(definition)), entries, safely(definition));
      onProgress(loader.written);
    }
  } finally {
    await loader.finish();
  }
  for (const [{ indexes }, table] of staged) {
    for (const { field, ...request } of indexes) await table.createIndex(field, request);
  }
  return { definitions: [...staged.keys()], items: loader.written };
}

/** The swap destroys the old items, so the new ones must not rest on a minority or on stand-ins, whatever the table allows. */
function safely({ options }: Definition): LoadOptions {
  const { replicas, w } = optionsFor(options);
  return { sloppy: false, w: w !== undefined && w < majority(replicas) ? majority(replicas) : undefined };
}

/** A write in doubt went to a staged table, so it leaves the restore in no doubt. */
function unchanged(error: unknown, remark: string): RingletError {
  const { code, message } = toRingletError(error);
  const cause = hasCode(error, "no-such-table") ? "A table was dropped meanwhile, perhaps by another restore" : message;
  const verdict = cause.includes("Nothing was changed") ? cause : `${cause}. No table was changed`;
  return new RingletError(code === "outcome-unknown" ? "unavailable" : code, verdict + remark);
}
