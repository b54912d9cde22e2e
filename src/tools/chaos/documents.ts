import { crc32 } from "node:zlib";
import type { Where } from "../../client/listing/conditions.js";
import type { Operation } from "./history.js";
import type { Answer } from "./recorder.js";

/** The same in every document. */
const FIXED_FIELDS: Record<string, string> = { shelf: "top", aisle: "first" };

const LANES = ["north", "south"];

/** What registers, names and locks hold. Each write moves the item within the indexes on its numbers, and between lanes. */
export function documentOf(text: string, round: number): object {
  const hash = crc32(text);
  const number = round + hash / 2 ** 32;
  const lane = LANES[hash % LANES.length];
  return { text, ...FIXED_FIELDS, price: number, weight: number, state: lane, rank: number, depot: lane, turn: number };
}

/** What every document of this round or a later one meets. A bound leaves out the rest, so its result fits one page. */
export function conditionOn([first = "", second]: readonly string[], round: number): Where {
  if (second !== undefined) return { [first]: { in: LANES }, [second]: { gte: round } };
  return { [first]: FIXED_FIELDS[first] ?? { gte: round } };
}

/** What the history keeps of an item that was read, or of its absence. */
export function answerOf(item: { value?: unknown; expiresAt: Date | undefined } | undefined): Answer {
  const value = item?.value;
  const { text, count } = (value ?? {}) as { text?: string; count?: number };
  const result = text ?? count ?? (value as Operation["result"]) ?? null;
  return { result, expiresAt: item?.expiresAt };
}

export function union(sets: string[][]): string[] {
  return [...new Set(sets.flat())].sort();
}
