import {
  closeSync,
  fstatSync,
  ftruncateSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  statSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { invalid } from "../../base/errors.js";
import { type Random, randomBelow, shuffled } from "../../base/random.js";

export const HARMS = ["flip", "zero", "cut", "delete"] as const;
/** One flipped bit, a page of zeros, a file cut short, or a file that is gone. */
export type Harm = (typeof HARMS)[number];

export const FILE_KINDS = ["sorted", "journal", "digests", "manifest", "state"] as const;
export type FileKind = (typeof FILE_KINDS)[number];

export interface DamageOptions {
  /** `flip` unless given. */
  readonly harm?: Harm | undefined;
  /** `sorted` unless given: the files that hold the items. */
  readonly file?: FileKind | undefined;
  /** Chooses the file and the place in it. */
  readonly seed?: number | undefined;
}

const PAGE_BYTES = 4096;
/** A journal is sized in advance with zeros, and harm to those would be none. No more than this many follow its end. */
const TAIL_BYTES = 256 * 1024;

/** Harms one file of this kind in a data directory, and gives its path. */
export function harmOneFile(dir: string, kind: FileKind, harm: Harm, random: Random): string {
  const folder = join(dir, "store");
  const isOfKind = (name: string): boolean => name.replace(/\.copy$/, "").endsWith(kind);
  for (const name of shuffled(random, readdirSync(folder).filter(isOfKind).sort())) {
    const path = join(folder, name);
    try {
      if (statSync(path).size === 0) continue;
      if (harm === "delete") rmSync(path);
      else harmFile(path, harm, random);
      return path;
    } catch (error) {
      // A running peer replaces its files all the time.
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
    }
  }
  throw invalid(
    `${dir} has no ${kind} file that holds anything: write some items, and flush the peer for a sorted one`,
  );
}

/** Changes a file in place, as a disk would, so that a peer that has it open sees the change. */
function harmFile(path: string, harm: Exclude<Harm, "delete">, random: Random): void {
  const fd = openSync(path, "r+");
  try {
    const at = randomBelow(random, usedLength(fd));
    const rewrite = (start: number, length: number, change: (byte: number) => number): void => {
      const bytes = read(fd, start, length);
      writeSync(fd, bytes.map(change), 0, bytes.length, start);
    };
    if (harm === "cut") ftruncateSync(fd, at);
    else if (harm === "zero") rewrite(at - (at % PAGE_BYTES), PAGE_BYTES, () => 0);
    else rewrite(at, 1, (byte) => byte ^ (1 << randomBelow(random, 8)));
  } finally {
    closeSync(fd);
  }
}

function usedLength(fd: number): number {
  const start = Math.max(0, fstatSync(fd).size - TAIL_BYTES);
  return start + 1 + read(fd, start, TAIL_BYTES).findLastIndex((byte) => byte !== 0);
}

function read(fd: number, offset: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  return bytes.subarray(0, readSync(fd, bytes, 0, length, offset));
}
