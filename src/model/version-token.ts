import { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import type { Position } from "../ring/position.js";
import { type Context, contextBytes, NO_ENTRIES, readContext, writeContext } from "./context.js";
import { readStamp, type Stamp } from "./stamp.js";

const FLOOR_ONLY = 1;
const WHOLE_CONTEXT = 2;
const CHECK_BYTES = 4;
/** Where the salt begins in a cluster's id. An id from 0.1.0 ends here, so the versions that it issued stay valid. */
const SALT_AT = 16;
const STAMP_BYTES = 16;
/** Reused, since nearly every reply needs one. */
const floorBytes = Buffer.alloc(1 + STAMP_BYTES + CHECK_BYTES, FLOOR_ONLY);
const floorView = new DataView(floorBytes.buffer, floorBytes.byteOffset);

/**
 * A version as users see it: base64url of a format byte, the context, and a check that ties it to its key, table
 * and cluster. Dots are numbered across keys, and another cluster's clocks may have been ahead, so a version from
 * elsewhere would replace writes that nobody has seen.
 */
export function encodeVersion(context: Context, position: Position, cluster: string): string {
  if (context.vector.length + context.dots.length === 0) return versionOfStamp(context.floor, position, cluster);
  const writer = new Writer(1 + contextBytes(context) + CHECK_BYTES);
  writeContext(writer.u8(WHOLE_CONTEXT), context);
  return sealed(writer.u32(0).finish(), position, cluster);
}

/** The version of a plain put or delete. */
export function versionOfStamp({ time, origin }: Stamp, position: Position, cluster: string): string {
  floorView.setFloat64(1, time);
  floorView.setFloat64(9, origin);
  return sealed(floorBytes, position, cluster);
}

function sealed(bytes: Buffer, position: Position, cluster: string): string {
  bytes.writeInt32BE(checkOf(bytes, position, cluster), bytes.length - CHECK_BYTES);
  return bytes.toString("base64url");
}

export function decodeVersion(version: string, position: Position, cluster: string): Context {
  const bytes = Buffer.from(version, "base64url");
  const end = bytes.length - CHECK_BYTES;
  const isOwn = end >= 1 && bytes.readInt32BE(end) === checkOf(bytes, position, cluster);
  if (!isOwn || bytes.toString("base64url") !== version) {
    throw invalid(
      "That is not a version of this key: pass one that its own get or put returned, in this table and cluster",
    );
  }
  const reader = new Reader(bytes, 0, end);
  return reader.u8() === FLOOR_ONLY
    ? { floor: readStamp(reader), vector: NO_ENTRIES, dots: NO_ENTRIES }
    : readContext(reader);
}

/** FNV-1a of the cluster's salt, the position and the version. */
function checkOf(bytes: Buffer, position: Position, cluster: string): number {
  let check = 0x811c9dc5;
  for (let i = SALT_AT; i < cluster.length; i++) check = Math.imul(check ^ cluster.charCodeAt(i), 0x01000193);
  for (let i = 0; i < position.length; i++) check = Math.imul(check ^ position.charCodeAt(i), 0x01000193);
  for (let i = 0; i < bytes.length - CHECK_BYTES; i++) check = Math.imul(check ^ (bytes[i] as number), 0x01000193);
  return check;
}
