import type { RangeInfo } from "../client/descriptions.js";
import type { KeyParts } from "../ring/keys.js";
import type { Arc } from "./geometry.js";

export type Bounds = Pick<RangeInfo, "from" | "to" | "fromKey" | "toKey">;

export const HASHES = 2 ** 32;
const MAX_SHOWN_CHARACTERS = 40;

/** An ordered table's keys have no measure, so its ranges are drawn alike. */
export function arcsOf(ranges: readonly RangeInfo[]): Arc[] {
  return ranges.map(({ from, to }, index) =>
    from === undefined || to === undefined
      ? { from: index / ranges.length, to: (index + 1) / ranges.length }
      : { from: from / HASHES, to: to / HASHES },
  );
}

/** The same for one range in any answer, and different for any two of a ring. */
export function startOf({ from, fromKey }: Bounds): string {
  return JSON.stringify([from, fromKey?.key, fromKey?.sort]);
}

export function boundsText({ from, to, fromKey, toKey }: Bounds): string {
  return `${boundText(from, fromKey) ?? "the start"} to ${boundText(to, toKey) ?? "the end"}`;
}

export function hashText(hash: number): string {
  return `0x${hash.toString(16).padStart(8, "0")}`;
}

export function keyText({ key, sort }: KeyParts): string {
  return sort === undefined ? key : `${key} / ${sort}`;
}

function boundText(hash: number | undefined, key: KeyParts | undefined): string | undefined {
  if (!key) return hash === undefined || hash === HASHES ? undefined : hashText(hash);
  const characters = [...keyText(key)];
  return `“${characters.slice(0, MAX_SHOWN_CHARACTERS).join("")}${characters.length > MAX_SHOWN_CHARACTERS ? "…" : ""}”`;
}
