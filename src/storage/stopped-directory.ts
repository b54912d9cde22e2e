import { constants, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { invalid, RingletError } from "../base/errors.js";
import { FORMAT_FILE, inspect, LOCK_FILE, STORE_FOLDER } from "./data-directory.js";
import { tryLockFile } from "./file-lock.js";
import type { Files } from "./files.js";
import { RealFiles } from "./real-files.js";
import type { Finding } from "./tree.js";

/** Opens a stopped peer's files for reading. `findings` is what is wrong outside the store. */
export async function openStoppedDirectory(directory: string): Promise<{ files: Files; findings: Finding[] }> {
  const kind = inspect(directory);
  const store = join(directory, STORE_FOLDER);
  if (kind === "format 1") {
    throw new RingletError(
      "unavailable",
      `${directory} has format 1, whose items have no checksums. A peer of this release converts it when it starts`,
    );
  }
  if (!existsSync(store) || readdirSync(store).length === 0) throw invalid(`No peer's data is in ${directory}`);
  const files = new RealFiles(store, await lock(directory), constants.O_RDONLY);
  const label = { path: join(directory, FORMAT_FILE), problem: "is damaged or missing, and is written again" };
  return { files, findings: kind === "unlabelled" ? [label] : [] };
}

/** A peer that ran during the check would remove files, and they would pass for lost. */
async function lock(directory: string): Promise<number | undefined> {
  const path = join(directory, LOCK_FILE);
  // A lock file that root made here would shut out the peer's own user.
  if (!existsSync(path)) return undefined;
  try {
    const held = await tryLockFile(path);
    if (held !== undefined) return held;
  } catch (error) {
    // No peer can run on a snapshot that is mounted read-only.
    if ((error as NodeJS.ErrnoException).code === "EROFS") return undefined;
    throw error;
  }
  throw new RingletError(
    "unavailable",
    `A peer is running on ${directory}: stop it first, or run "ringlet verify" without --dir to check it as it runs`,
  );
}
