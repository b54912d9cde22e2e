import { createHash } from "node:crypto";
import { sleep } from "../../base/clock.js";
import { RingletError } from "../../base/errors.js";
import { MAX_LOADED_CONFLICTS } from "../../base/limits.js";
import { RELEASE } from "../../base/release.js";
import type { Database } from "../../client/database.js";
import { describeTable, userTablesOf } from "../../client/descriptions.js";
import type { Table } from "../../ring/cluster-map.js";
import { hasFeature } from "../../ring/features.js";
import { nameOfIndex, requestOfIndex } from "../../ring/index-edits.js";
import { keyAt } from "../../ring/keys.js";
import { requestFor } from "../../ring/table-request.js";
import { BACKUP_FORMAT, type Definition } from "./backup-file.js";
import { Cut } from "./cut.js";
import { chunksOfCut } from "./cut-items.js";
import { type Chunk, chunksOf } from "./export.js";
import { type Item, lineOf } from "./json-lines.js";
import { MAX_LINE_LENGTH } from "./text.js";

export interface BackedUp {
  readonly tables: number;
  readonly items: number;
  readonly sha256: string;
  /** The time of the snapshot by the peers' clocks, or `null` if the tables were listed one by one. */
  readonly asOf: Date | null;
  /** Members that did not answer while a table is sloppy. Writes that only they hold, as stand-ins, are not in the file. */
  readonly silentStandIns: readonly string[];
}

const HANDOVER_WAIT_MS = 10_000;
const POLL_MS = 200;

/**
 * Hands the text to `write`, a piece at a time. It reads one cut of all tables, unless `snapshot` is false or the cluster's
 * feature level allows none. It then lists each live table in turn.
 */
export async function backUp(
  db: Database,
  write: (text: string) => Promise<void>,
  onProgress: (items: number) => void,
  { snapshot = true }: { readonly snapshot?: boolean | undefined } = {},
): Promise<BackedUp> {
  const silent = await awaitStandIns(db);
  const latest = await db.latestMap();
  const cut = snapshot && hasFeature(latest, "A backup of one moment") ? await Cut.take(db.origin) : undefined;
  try {
    const tables = userTablesOf(cut?.map ?? latest);
    const asOf = cut && new Date(cut.time());
    const hash = createHash("sha256");
    const append = (text: string): Promise<void> => {
      hash.update(text);
      return write(text);
    };
    const header = { ringlet: "backup", format: BACKUP_FORMAT, release: RELEASE, began: new Date(), asOf };
    await append(`${JSON.stringify(header)}\n`);
    let items = 0;
    for (const table of tables) {
      await append(`${JSON.stringify(definitionOf(table))}\n`);
      const chunks = cut && asOf ? chunksOfCut(cut, table, asOf.getTime(), restorableLineOf) : listed(db, table);
      for await (const chunk of chunks) {
        await append(chunk.text);
        items += chunk.items;
        onProgress(items);
      }
    }
    const sha256 = hash.digest("hex");
    await write(`${JSON.stringify({ items, sha256 })}\n`);
    const silentStandIns = tables.some(({ options }) => options.sloppy) ? silent : [];
    return { tables: tables.length, items, sha256, asOf: asOf ?? null, silentStandIns };
  } finally {
    await cut?.release();
  }
}

async function* listed(db: Database, table: Table): AsyncGenerator<Chunk> {
  yield* chunksOf(db, describeTable(table), restorableLineOf);
  // A scan finds its table by name, so it may have read one that took the place of the table that was defined.
  if (!db.origin.map.tables.some(({ id }) => id === table.id))
    throw new RingletError("no-such-table", `${table.name} was replaced during the backup: run it again`);
}

/** A line that no restore can read would spoil the whole backup, and nobody would know until it was needed. */
function restorableLineOf(row: Item, table: Table): string {
  const line = lineOf(row, table);
  if (line.length <= MAX_LINE_LENGTH && row.reading.contents.length <= MAX_LOADED_CONFLICTS) return line;
  const key = JSON.stringify(keyAt(table, row.position));
  throw new RingletError("conflict", `${key} of ${table.name} has more conflicts than a backup holds: resolve them`);
}

export function definitionOf({ name, options, indexes }: Table): Definition {
  return {
    table: name,
    options: requestFor(options),
    indexes: indexes.map((index) => ({ field: nameOfIndex(index), ...requestOfIndex(index) })),
  };
}

/** A sloppy write is on no replica until its stand-in has handed it over. Resolves with the members that could not be asked. */
async function awaitStandIns(db: Database): Promise<string[]> {
  const emptied = new Set<string>();
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const members = (await db.status()).members.filter(({ id, state }) => state !== "removed" && !emptied.has(id));
    for (const { id, repair } of members) if (repair?.standInCopies === 0) emptied.add(id);
    const holder = members.find(({ repair }) => repair && repair.standInCopies > 0);
    if (!holder) return members.filter(({ repair }) => !repair).map(({ address }) => address);
    if (waitedMs >= HANDOVER_WAIT_MS) {
      throw new RingletError(
        "unavailable",
        `${holder.address} holds writes for replicas that it cannot reach, and a backup would miss them: see "ringlet status"`,
      );
    }
    await sleep(db.origin.clock, POLL_MS);
  }
}
