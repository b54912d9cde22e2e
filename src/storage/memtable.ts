import type { Bounds, Page, Pages } from "./cursor.js";
import { EntryOrder } from "./entry-order.js";
import { type EntryTable, slotHash } from "./entry-table.js";

/** Most scans are short, so a first page is too, and each next one is twice as long. */
const FIRST_PAGE_ENTRIES = 4;
const MAX_PAGE_ENTRIES = 256;

/** Synced writes that no sorted file has yet: by key for lookups, and in order for scans and the flush. */
export class Memtable {
  /** A snapshot shares its bytes, so they must be left to the garbage collector. */
  isShared = false;

  constructor(
    readonly entries: EntryTable,
    private readonly order = new EntryOrder(),
  ) {}

  /** Shows the entry at this offset of `entries`. */
  show(at: number): void {
    if (this.entries.show(at)) this.order.insert(this.entries.bytes.view, at);
  }

  /** What it holds now, whatever it is given later. */
  fork(): Memtable {
    this.isShared = true;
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
        starts.push(entries.find(bytes.view, first, slotHash(bytes.view, first)));
      }
      size = Math.min(size * 2, MAX_PAGE_ENTRIES);
      return starts.length > 0 ? { bytes, starts } : undefined;
    };
    return { next };
  }
}
