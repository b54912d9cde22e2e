import { mkdir, open, rename, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";

export const PRIVATE_FILE = 0o600;
const PRIVATE_DIRECTORY = 0o700;

export async function syncDirectory(path: string): Promise<void> {
  // Windows cannot sync a directory.
  if (process.platform === "win32") return;
  const handle = await open(path, "r");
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
  await rename(draft, path);
  await syncDirectory(dirname(path));
}
