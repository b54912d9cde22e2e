// Reading from a disk that may have bad sectors. What cannot be read becomes zeros.
import type { File, Files } from "./files.js";
import { allocate } from "./memory.js";

const SECTOR_BYTES = 4096;
const ATTEMPTS = 8;

/** Is told which bytes of the file could not be read. No checksum shows that where zeros may be the true bytes. */
export type OnBadSector = (start: number, end: number) => void;

/**
 * Fills `into`, with zeros for bad sectors and for what lies past the file's end. A disk that has failed as a whole may
 * come back with all its data, so this throws instead if no file at all can be read.
 */
export async function salvage(
  files: Files,
  file: File,
  into: Buffer,
  offset: number,
  onBadSector?: OnBadSector,
): Promise<Buffer> {
  if (await tryRead(file, into, offset, 1)) return into;
  for (let at = 0; at < into.length; at += SECTOR_BYTES) {
    const sector = into.subarray(at, at + SECTOR_BYTES);
    if (await tryRead(file, sector, offset + at, ATTEMPTS)) continue;
    // The second round of attempts shows that the sector failed while the disk was working.
    if (!(await isAnyReadable(files))) throw new Error(`EIO: nothing in ${files.pathOf("")} can be read`);
    if (await tryRead(file, sector, offset + at, ATTEMPTS)) continue;
    sector.fill(0);
    onBadSector?.(offset + at, offset + at + sector.length);
  }
  return into;
}

/** `undefined` if there is no such file. */
export async function salvageWhole(files: Files, name: string, onBadSector?: OnBadSector): Promise<Buffer | undefined> {
  const file = await files.open(name);
  try {
    return file && (await salvage(files, file, allocate(file.size), 0, onBadSector));
  } finally {
    await file?.close();
  }
}

async function tryRead(file: File, into: Buffer, offset: number, attempts: number): Promise<boolean> {
  for (let left = attempts; left > 0; left--) {
    try {
      into.fill(0, await file.read(into, offset));
      return true;
    } catch (error) {
      // File systems that keep checksums of their own report damage as one of the last two.
      if (!["EIO", "EBADMSG", "EUCLEAN"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    }
  }
  return false;
}

async function isAnyReadable(files: Files): Promise<boolean> {
  for (const name of files.list()) {
    const file = await files.open(name);
    if (file && (await tryRead(file, Buffer.alloc(1), 0, 1).finally(() => file.close())) && file.size > 0) return true;
  }
  return false;
}
