import { createHash } from "node:crypto";
import { open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { RingletError } from "../base/errors.js";
import type { Database } from "../client/database.js";
import { describeTable } from "../client/descriptions.js";
import { RELEASE } from "../peer/release.js";
import type { Table } from "../ring/cluster-map.js";
import { requestFor } from "../ring/table-request.js";
import { PRIVATE_FILE, syncDirectory } from "../storage/durable-file.js";
import { BACKUP_FORMAT, type Definition } from "./backup-file.js";
import { chunksOf } from "./export.js";
import { lineOf } from "./json-lines.js";

export interface BackedUp {
  readonly tables: number;
  readonly items: number;
  readonly sha256: string;
  /** Members that did not answer while a table is sloppy. Writes that only they hold, as stand-ins, are not in the file. */
  readonly silentStandIns: readonly string[];
}

const HANDOVER_WAIT_MS = 10_000;
const POLL_MS = 200;

/** The file appears only once it is whole and on disk. */
export async function backUp(db: Database, path: string, onProgress: (items: number) => void): Promise<BackedUp> {
  const silent = await awaitStandIns(db);
  const tables = await db.userTables();
  const partial = `${path}.${process.pid}.partial`;
  const file = await open(partial, "w", PRIVATE_FILE).catch((error: NodeJS.ErrnoException) => {
    throw new RingletError("invalid", `Cannot write a file in ${dirname(path)} (${error.code})`);
  });
  const hash = createHash("sha256");
  const append = (text: string): Promise<void> => {
    hash.update(text);
    return file.appendFile(text);
  };
  try {
    await append(
      `${JSON.stringify({ ringlet: "backup", format: BACKUP_FORMAT, release: RELEASE, began: new Date() })}\n`,
    );
    let items = 0;
    for (const table of tables) {
      await append(`${JSON.stringify(definitionOf(table))}\n`);
      for await (const chunk of chunksOf(db, describeTable(table), lineOf)) {
        await append(chunk.text);
        items += chunk.items;
        onProgress(items);
      }
    }
    const sha256 = hash.digest("hex");
    await file.appendFile(`${JSON.stringify({ items, sha256 })}\n`);
    await file.sync();
    await rename(partial, path);
    await syncDirectory(dirname(path));
    const silentStandIns = tables.some(({ options }) => options.sloppy) ? silent : [];
    return { tables: tables.length, items, sha256, silentStandIns };
  } finally {
    await file.close();
    await rm(partial, { force: true });
  }
}

export function definitionOf({ name, options, indexes }: Table): Definition {
  return {
    table: name,
    options: requestFor(options),
    indexes: indexes.map(({ field, type, global }) => ({ field, type, ...(global && { global }) })),
  };
}

/** A sloppy write is in no scan until its stand-in has handed it over. Resolves with the members that could not be asked. */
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
    await sleep(POLL_MS);
  }
}
