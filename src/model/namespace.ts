// All transactions share one hidden table, and a stamp alone names an attempt. So a narrow token has a namespace, a hex
// string that its keys in that table and its attempts' stamps must carry. Peers check that, and it cannot then commit,
// release or read what is another's.
import { type Position, PREFIX_BYTES } from "../ring/position.js";
import type { Stamp } from "./stamp.js";

/** The low part of a stamp's origin still tells one client from another. The 21 bits above it name the namespace. */
const ORIGINS = 2 ** 32;

export function keyIn(namespace: string | undefined, key: string): string {
  return namespace === undefined ? key : `${namespace}/${key}`;
}

export function isPositionIn(namespace: string, position: Position): boolean {
  return position.startsWith(keyIn(namespace, ""), PREFIX_BYTES);
}

export function stampIn(namespace: string | undefined, stamp: Stamp): Stamp {
  if (namespace === undefined) return stamp;
  const tag = Number.parseInt(namespace.slice(0, 6), 16) >>> 3;
  return { time: stamp.time, origin: tag * ORIGINS + (stamp.origin % ORIGINS) };
}

export function isStampIn(namespace: string, stamp: Stamp): boolean {
  return stampIn(namespace, stamp).origin === stamp.origin;
}
