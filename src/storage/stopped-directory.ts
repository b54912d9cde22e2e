import { constants, existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { invalid, RingletError } from "../base/errors.js";
import { tryLockFile } from "./file-lock.js";
import type { Files } from "./files.js";
import { RealFiles } from "./real-files.js";

/** Opens a stopped peer's files for reading. It holds the lock, since a peer that started would seem to damage them. */
export async function openStoppedDirectory(path: string): Promise<Files> {
  const directory = resolve(path);
  const at = (name: string): string => join(directory, name);
  if (!existsSync(at("ringlet-format"))) throw invalid(`${directory} is not a Ringlet data directory`);
  if (Number(readFileSync(at("ringlet-format"), "utf8")) !== 2) {
    throw new RingletError("unavailable", `${directory} has format 1, which has no checksums`);
  }
  const lock = await tryLockFile(at("ringlet.lock"));
  if (lock === undefined) throw new RingletError("unavailable", `A peer is running on ${directory}`);
  return new RealFiles(at("store"), lock, constants.O_RDONLY);
}
