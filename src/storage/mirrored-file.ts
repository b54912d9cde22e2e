// The manifest and a peer's state are small, and nothing can be read without them, so each is kept in two files. A copy
// is a CRC-32 of the bytes, seeded with the name, and then the bytes.

import { Writer } from "../base/bytes.js";
import { crc32 } from "./checksum.js";
import { type Files, writeWhole } from "./files.js";
import { salvageWhole } from "./salvage.js";

export const DRAFT_SUFFIX = ".draft";

export interface Mirrored {
  /** Absent if neither copy is sound. */
  readonly bytes: Buffer | undefined;
  /** The copies that are damaged or missing. */
  readonly unsound: readonly string[];
  /** If not, a write was cut short or a copy is unsound, and it should be written again. */
  readonly agree: boolean;
}

export function copiesOf(name: string): string[] {
  return [name, `${name}.copy`];
}

/** After a crash or an error, each copy holds all of the old bytes or all of the new. One at a time for each name. */
export async function writeMirrored(files: Files, name: string, bytes: Buffer): Promise<void> {
  const sealed = seal(name, bytes);
  const replace = async (copy: string): Promise<void> => {
    await writeWhole(files, copy + DRAFT_SUFFIX, sealed);
    await files.rename(copy + DRAFT_SUFFIX, copy);
  };
  // Both must have ended before the next write takes the same drafts.
  for (const outcome of await Promise.allSettled(copiesOf(name).map(replace))) {
    if (outcome.status === "rejected") throw outcome.reason;
  }
  await files.syncNames();
}

export async function readMirrored(files: Files, name: string): Promise<Mirrored> {
  const read = async (copy: string): Promise<Buffer | undefined> => {
    const sealed = await salvageWhole(files, copy);
    return sealed?.equals(seal(name, sealed.subarray(4))) ? sealed.subarray(4) : undefined;
  };
  const copies = await Promise.all(copiesOf(name).map(read));
  const [first, second] = copies;
  return {
    bytes: first ?? second,
    unsound: copiesOf(name).filter((_, at) => !copies[at]),
    agree: first !== undefined && second !== undefined && first.equals(second),
  };
}

function seal(name: string, bytes: Buffer): Buffer {
  return new Writer(4 + bytes.length)
    .u32(crc32(bytes, crc32(name)))
    .rest(bytes)
    .finish();
}
