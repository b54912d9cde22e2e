import type { Bounds, Page, Pages } from "./cursor.js";
import { EntryOrder } from "./entry-order.js";
import { ENTRY_WEIGHT, type EntryTable } from "./entry-table.js";
import type { Changes } from "./frame.js";

/** Most scans are short, so a first page is too, and each next one is twice as long. */
const FIRST_PAGE_ENTRIES = 4;
const MAX_PAGE_ENTRIES = 256;

export function weightOf({ length, changes }: Changes): number {
  return length + changes.length * ENTRY_WEIGHT;
}

/** Synced writes that no sorted file has yet: by key for lookups, and in order for scans and the flush. */
export class Memtable {
  /** Of all that it was given, overwritten or not, since its journal keeps all of that for a restart to replay. */
  weight = 0;

  constructor(
    readonly entries: EntryTable,
    readonly order = new EntryOrder(),
  ) {}

  add(frame: Changes): void {
    const { entries, order } = this;
    const { bytes, changes } = frame;
    this.weight += weightOf(frame);
    // What the writes' own lookups brought into the processor's cache has mostly left it during the sync.
    entries.prefetch(changes.map(({ hash }) => hash));
    for (const change of changes) {
      const at = entries.put(bytes, change.at, change.hash);
      if (at !== 0) order.insert(entries.bytes.view, at);
    }
  }

  /** What it holds now, whatever it is given later. */
  fork(): Memtable {
    return new Memtable(this.entries.fork(), this.order.copy());
  }

  /** Valid until it is given another entry. */
  pages({ from, reverse }: Bounds): Pages {
    const { entries, order } = this;
    const { bytes } = entries;
    const place = order.seek(bytes.view, from.view);
    let size = FIRST_PAGE_ENTRIES;
    const next = (): Page | undefined => {
      const starts: number[] = [];
      while (starts.length < size) {
        // The order has each key's first entry, since finding its place again would slow every overwrite.
        const first = order.step(bytes.view, place, reverse);
        if (first === 0) break;
        starts.push(entries.latestOf(first));
      }
      bytes.prefetch(starts);
      size = Math.min(size * 2, MAX_PAGE_ENTRIES);
      return starts.length > 0 ? { bytes, starts } : undefined;
    };
    return { next };
  }
}
