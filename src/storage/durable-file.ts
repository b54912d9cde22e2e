import { mkdir, open, rename, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { sleep, systemClock } from "../base/clock.js";

export const PRIVATE_FILE = 0o600;
const PRIVATE_DIRECTORY = 0o700;
const RENAME_ATTEMPTS = 40;
const RENAME_PAUSE_MS = 50;

export async function syncDirectory(path: string): Promise<void> {
  // Windows cannot sync a directory.
  if (process.platform !== "win32") await sync(path, "r");
}

async function sync(path: string, flags: string): Promise<void> {
  const handle = await open(path, flags);
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Makes an absolute path's missing directories, so that they outlive a power cut. */
export async function makeDirectory(path: string): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode: PRIVATE_DIRECTORY });
  if (first === undefined) return;
  for (let made = path; made.length >= first.length; made = dirname(made)) await syncDirectory(dirname(made));
}

/** After a crash, the file holds all of the old bytes or all of the new. */
export async function replaceFile(path: string, bytes: Buffer | string): Promise<void> {
  const draft = join(dirname(path), `.${basename(path)}.draft`);
  await writeFile(draft, bytes, { mode: PRIVATE_FILE, flush: true });
  await renameFile(draft, path);
  await syncDirectory(dirname(path));
}

export async function renameFile(from: string, to: string): Promise<void> {
  await renameFolder(from, to);
  // Syncing the file commits its new name. Without that, a power cut could take back a vote that was already cast.
  if (process.platform === "win32") await sync(to, "r+");
}

export async function renameFolder(from: string, to: string): Promise<void> {
  if (process.platform !== "win32") return rename(from, to);
  for (let attempt = 1; ; attempt++) {
    try {
      return await rename(from, to);
    } catch (error) {
      // A virus scanner or an indexer opens each new file for a moment, and Windows refuses the rename meanwhile.
      const isHeld = ["EPERM", "EACCES", "EBUSY"].includes((error as NodeJS.ErrnoException).code ?? "");
      if (!isHeld || attempt === RENAME_ATTEMPTS) throw error;
      await sleep(systemClock, RENAME_PAUSE_MS);
    }
  }
}
