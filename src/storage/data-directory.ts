import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf, RingletError } from "../base/errors.js";
import { makeDirectory, replaceFile, syncDirectory } from "./durable-file.js";
import { tryLockFile } from "./file-lock.js";
import type { Files } from "./files.js";
import { RealFiles } from "./real-files.js";

const FORMAT = 2;
export const FORMAT_FILE = "ringlet-format";
const LOCK_FILE = "ringlet.lock";
const STORE_FOLDER = "store";
/** Besides the lock, what systems put into an empty volume or folder. */
const NOT_FOREIGN = [LOCK_FILE, "lost+found", "System Volume Information", "$RECYCLE.BIN", "desktop.ini"];

/** Creates the directory if need be, and holds it until the files are closed or the process dies. */
export async function openDataDirectory(path: string): Promise<Files> {
  const directory = resolve(path);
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
    await makeDirectory(join(directory, STORE_FOLDER));
    // A killed peer may have left names that can be read now but that a power cut would take back.
    await syncDirectory(directory);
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
