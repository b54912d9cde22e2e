import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { crc32 } from "node:zlib";
import { Writer } from "../base/bytes.js";
import { messageOf, RingletError } from "../base/errors.js";
import type { Disk } from "./disk.js";
import { makeDirectory, replaceFile, syncDirectory } from "./durable-file.js";
import { tryLockFile } from "./file-lock.js";
import { JournalDirectory } from "./journal-directory.js";
import type { LmdbBase } from "./lmdb-base.js";

const FORMAT = 1;
export const FORMAT_FILE = "ringlet-format";
const LOCK_FILE = "ringlet.lock";
/** Besides the lock, what systems put into an empty volume or folder. */
const NOT_FOREIGN = [LOCK_FILE, "lost+found", "System Volume Information", "$RECYCLE.BIN", "desktop.ini"];
const SEAL_BYTES = 8;

/** Creates the directory if need be, and holds it until the disk is closed or the process dies. */
export async function openDataDirectory(path: string): Promise<Disk> {
  const directory = resolve(path);
  // Not at the top, since a program that imports the library but runs no peer must need no native module.
  const { LmdbBase } = await import("./lmdb-base.js");
  let lock: number | undefined;
  try {
    checkFormat(directory);
    await makeDirectory(directory);
    lock = await tryLockFile(join(directory, LOCK_FILE));
    if (lock === undefined) {
      throw new RingletError(
        "unavailable",
        `The data directory ${directory} is in use by another peer: stop that peer, or choose another directory`,
      );
    }
    if (checkFormat(directory) === "new") await replaceFile(join(directory, FORMAT_FILE), `${FORMAT}\n`);
    return await openLocked(directory, lock, (basePath) => new LmdbBase(basePath));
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

async function openLocked(directory: string, lock: number, openBase: (path: string) => LmdbBase): Promise<Disk> {
  const basePath = join(directory, "base");
  const journalPath = join(directory, "journal");
  const statePath = join(directory, "state");
  for (const path of [basePath, journalPath, statePath]) await makeDirectory(path);
  const base = openBase(basePath);
  const journals = new JournalDirectory(journalPath);
  try {
    // A killed peer may have left names that can be read now but that a power cut would take back.
    for (const path of [directory, basePath, statePath]) await syncDirectory(path);
  } catch (error) {
    await base.close();
    throw error;
  }
  const stateFile = (name: string): string => join(statePath, encodeURIComponent(name));
  return {
    base,
    journals,
    readState(name) {
      try {
        return unsealed(stateFile(name));
      } catch (error) {
        // Any other error, taken for absence, would give a peer a new identity or let it vote twice.
        if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
        throw error;
      }
    },
    writeState: (name, bytes) => replaceFile(stateFile(name), sealed(bytes)),
    async close() {
      try {
        await Promise.all([journals.close(), base.close()]);
      } finally {
        closeSync(lock);
      }
    },
  };
}

/** One changed bit in a map or a vote would still decode, and the peer would act on what nobody agreed. */
function sealed(bytes: Buffer): Buffer {
  return new Writer().u32(bytes.length).u32(crc32(bytes)).rest(bytes).finish();
}

function unsealed(path: string): Buffer {
  const file = readFileSync(path);
  const bytes = file.subarray(SEAL_BYTES);
  if (sealed(bytes).equals(file)) return bytes;
  throw new RingletError(
    "invalid",
    `${path} is damaged. Move the data directory aside, start a new peer and remove the old one from the cluster`,
  );
}

function checkFormat(directory: string): "new" | "current" {
  const names = existsSync(directory) ? readdirSync(directory) : [];
  if (!names.includes(FORMAT_FILE)) {
    const foreign = names.find((name) => !name.startsWith(".") && !NOT_FOREIGN.includes(name));
    if (foreign === undefined) return "new";
    throw new RingletError(
      "invalid",
      `${directory} is not a Ringlet data directory, and it holds ${JSON.stringify(foreign)}: choose an empty or new directory`,
    );
  }
  const path = join(directory, FORMAT_FILE);
  const format = Number(readFileSync(path, "utf8"));
  if (format === FORMAT) return "current";
  throw new RingletError(
    "invalid",
    format > FORMAT
      ? `The data directory ${directory} has format ${format}, newer than this release's format ${FORMAT}: upgrade Ringlet`
      : `${path} names no format that Ringlet knows: restore it from a copy, or choose another directory`,
  );
}
