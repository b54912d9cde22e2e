import type { Operation } from "./history.js";
import type { Answer } from "./recorder.js";

/** Every document has these fields, so a find must list all that exist. */
export const INDEXED = { shelf: "top", aisle: "first" };

/** What registers, names and locks hold. */
export function documentOf(text: string): object {
  return { text, ...INDEXED };
}

/** What the history keeps of an item that was read, or of its absence. */
export function answerOf(item: { value?: unknown; expiresAt: Date | undefined } | undefined): Answer {
  const value = item?.value;
  const result = (value as { text?: string } | undefined)?.text ?? (value as Operation["result"]) ?? null;
  return { result, expiresAt: item?.expiresAt };
}

export function union(sets: string[][]): string[] {
  return [...new Set(sets.flat())].sort();
}
