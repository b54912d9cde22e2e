// What an index shows of an item.
import type { Members } from "../../model/document.js";
import type { KeySchema } from "../values/keys.js";
import { codeOf } from "../values/types.js";
import { keysOf, type SecondaryIndex } from "./table.js";

/** An item from before the index was added may have a key attribute of another type, and is then left out. */
export function isInIndex(item: Members, index: KeySchema): boolean {
  return keysOf(index).every(({ name, type }) => codeOf(item.get(name) ?? null) === type);
}

export function shownBy({ projected }: SecondaryIndex, item: Members): Members {
  return projected ? new Map([...item].filter(([name]) => projected.has(name))) : item;
}
