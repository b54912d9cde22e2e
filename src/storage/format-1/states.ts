import type { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { damaged } from "./damaged.js";

/** A file holds the state's length, its CRC-32, and then the state. */
const SEAL_BYTES = 8;
/** Drafts, and whatever a system or a person left in the folder, have other names. */
const STATE_NAME = /^[\w-]+$/;

export function readStates(folder: string, names: string[]): [name: string, bytes: Buffer][] {
  return names
    .filter((name) => STATE_NAME.test(name))
    .map((name) => {
      const file = readFileSync(join(folder, name));
      const bytes = file.subarray(SEAL_BYTES);
      const isSound =
        file.length >= SEAL_BYTES && file.readUInt32BE(0) === bytes.length && file.readUInt32BE(4) === crc32(bytes);
      if (!isSound) throw damaged(join(folder, name), "is damaged");
      return [name, bytes];
    });
}
