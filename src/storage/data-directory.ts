import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { invalid, messageOf, RingletError } from "../base/errors.js";
import { silentLog } from "../base/log.js";
import { makeDirectory, renameFolder, replaceFile, syncDirectory } from "./durable-file.js";
import { tryLockFile } from "./file-lock.js";
import type { Files } from "./files.js";
import { migrate, type Watcher } from "./format-1/migrate.js";
import { RealFiles } from "./real-files.js";

const FORMAT = 2;
export const FORMAT_FILE = "ringlet-format";
export const LOCK_FILE = "ringlet.lock";
export const STORE_FOLDER = "store";
/** A migration writes here, so that a folder named `store` is always whole. */
const DRAFT_FOLDER = ".store.draft";
const FORMAT_1_FOLDERS = ["state", "journal", "base"];
/** Besides the lock, what systems put into an empty volume or folder. */
const NOT_FOREIGN = [LOCK_FILE, "lost+found", "System Volume Information", "$RECYCLE.BIN", "desktop.ini"];
/** Only with one of these is a folder named `store` known to be Ringlet's. */
const STORE_FILE = /^(manifest|identity\.state|map\.state)(\.copy)?$|^\d{8}\.(journal|sorted)$/;

/** `unlabelled`: it has a store, and a format file that does not say so. */
type Finding = "new" | "current" | "unlabelled" | "format 1";

/** Creates or migrates the directory if need be, and holds it until the files are closed or the process dies. */
export async function openDataDirectory(path: string, watcher: Watcher = { log: silentLog }): Promise<Files> {
  const directory = resolve(path);
  let lock: number | undefined;
  try {
    inspect(directory);
    await makeDirectory(directory);
    lock = await tryLockFile(join(directory, LOCK_FILE));
    if (lock === undefined) {
      throw new RingletError(
        "unavailable",
        `The data directory ${directory} is in use by another peer: stop that peer, or choose another directory`,
      );
    }
    await prepare(directory, inspect(directory), watcher);
    return new RealFiles(join(directory, STORE_FOLDER), lock);
  } catch (error) {
    if (lock !== undefined) closeSync(lock);
    if (error instanceof RingletError) throw error;
    throw new RingletError(
      "unavailable",
      `Cannot open the data directory ${directory} (${messageOf(error)}): it must be a writable directory with free space`,
      { cause: error },
    );
  }
}

async function prepare(directory: string, finding: Finding, watcher: Watcher): Promise<void> {
  const { log } = watcher;
  const at = (name: string): string => join(directory, name);
  const remove = (name: string): Promise<void> => rm(at(name), { recursive: true, force: true });
  if (finding === "format 1") {
    // Release 0.1.0 may have run since an earlier attempt, so nothing of that is kept.
    await remove(DRAFT_FOLDER);
    await makeDirectory(at(DRAFT_FOLDER));
    await migrate(directory, at(DRAFT_FOLDER), watcher).catch((error: unknown) =>
      remove(DRAFT_FOLDER).finally(() => Promise.reject(error)),
    );
  }
  // This shuts out release 0.1.0. It comes before the store is in place, or that release could write what the store lacks.
  if (finding !== "current") await replaceFile(at(FORMAT_FILE), `${FORMAT}\n`);
  if (finding === "unlabelled") log.warn({ path: at(FORMAT_FILE) }, "Mended a damaged or missing format file");
  if (finding === "format 1") await renameFolder(at(DRAFT_FOLDER), at(STORE_FOLDER));
  await makeDirectory(at(STORE_FOLDER));
  // A killed peer may have left names that can be read now but that a power cut would take back.
  await syncDirectory(directory);
  for (const name of FORMAT_1_FOLDERS) {
    await remove(name).catch((error: unknown) => log.warn({}, `Cannot remove ${at(name)}: ${messageOf(error)}`));
  }
}

/** It changes nothing, and throws if the directory is not for this release to change. */
export function inspect(directory: string): Finding {
  const names = existsSync(directory) ? readdirSync(directory) : [];
  const path = join(directory, FORMAT_FILE);
  const text = names.includes(FORMAT_FILE) ? readFileSync(path, "latin1") : undefined;
  const format = Number(/^\s*(\d+)\s*$/.exec(text ?? "")?.[1]);
  if (format > FORMAT) {
    throw invalid(
      `The data directory ${directory} has format ${format}, newer than this release's format ${FORMAT}: upgrade Ringlet`,
    );
  }
  const hasFormat1 = FORMAT_1_FOLDERS.every((name) => names.includes(name));
  if (!names.includes(STORE_FOLDER)) {
    // With the new number, a migration was stopped just before its last step.
    if (format === 1 || (format === FORMAT && hasFormat1)) return "format 1";
  } else if (format === 1 && hasFormat1) {
    throw invalid(
      `${directory} holds data of format 1 beside a "store" of format 2, as when an old copy is put over a newer one. ` +
        'To use the old data, move "store" away. To use the new, move "base", "journal" and "state" away',
    );
  } else if (format !== FORMAT) {
    const isOurs = text !== undefined || names.includes(LOCK_FILE) || holdsStore(directory);
    if (isOurs) return "unlabelled";
  }
  if (format === FORMAT) return "current";
  if (text !== undefined) {
    throw invalid(`${path} names no format that Ringlet knows: restore it from a copy, or choose another directory`);
  }
  const foreign = names.find((name) => !name.startsWith(".") && !NOT_FOREIGN.includes(name));
  if (foreign === undefined) return "new";
  throw invalid(
    `${directory} is not a Ringlet data directory, and it holds ${JSON.stringify(foreign)}: choose an empty or new directory`,
  );
}

function holdsStore(directory: string): boolean {
  return readdirSync(join(directory, STORE_FOLDER)).some((name) => STORE_FILE.test(name));
}
