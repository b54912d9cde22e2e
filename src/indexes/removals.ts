// Which lost entries are to be deleted, where no majority has made the same note.
import type { Index, Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { type LiveEntry, type Means, readTerms } from "./deleter-reads.js";
import { entryOf, type Noted, termIn } from "./noted.js";

/** An item with more terms than this has only the nearest two written again when it loses one. */
const MAX_BRIDGES = 8;

/** A live entry whose item was found without its term. */
export interface Removal extends Noted {
  readonly seen: LiveEntry;
  /**
   * The entries of terms that the item has now, which are written first. Otherwise a search that covers both would find
   * no entry at all for an item that matched all along.
   */
  readonly bridges: readonly Position[];
  /** The `itemTime` of the record that was found. */
  readonly time: number;
}

/** Reads the items of the entries that were `seen` live. `unread` are the entries for which a read failed. */
export async function removalsAmong(
  means: Means,
  table: Table,
  index: Index,
  lost: readonly Noted[],
  seen: readonly (LiveEntry | "absent" | "failed")[],
): Promise<{ removals: Removal[]; unread: Position[] }> {
  const items = lost.filter((_, at) => typeof seen[at] === "object").map(({ item }) => item);
  const byItem = await readTerms(means, table, index, [...new Set(items)]);
  const [removals, unread]: [Removal[], Position[]] = [[], []];
  for (const [at, { entry, item }] of lost.entries()) {
    const [own, found, term] = [seen[at], byItem.get(item), termIn(index, entry)];
    if (own === "absent") continue;
    if (typeof own !== "object" || !found) unread.push(entry);
    else if (!found.terms.has(term)) {
      const { terms, time } = found;
      const next = terms.size <= MAX_BRIDGES ? [...terms] : neighboursOf(term, terms);
      removals.push({ entry, item, seen: own, bridges: next.map((other) => entryOf(index, other, item)), time });
    }
  }
  return { removals, unread };
}

/** The nearest term on each side. Bounds that hold `term` and any other of these hold one of those two. */
function neighboursOf(term: string, terms: ReadonlySet<string>): string[] {
  let below: string | undefined;
  let above: string | undefined;
  for (const other of terms) {
    if (other < term && (below === undefined || other > below)) below = other;
    if (other > term && (above === undefined || other < above)) above = other;
  }
  return [below, above].filter((neighbour) => neighbour !== undefined);
}
