import { invariant } from "../base/errors.js";
import { MAX_PAGE_BYTES, MAX_PAGE_ITEMS } from "../base/limits.js";
import type { StoredItem } from "../model/record.js";
import type { Position, Span } from "../ring/position.js";
import { EntryTable } from "./entry-table.js";
import type { Journal } from "./journal.js";
import { Losses, lostError } from "./losses.js";
import { Memtable } from "./memtable.js";
import type { StoredPage } from "./paging.js";
import { type Collected, collect, type ScanOptions } from "./scan.js";
import type { Tree } from "./tree.js";
import { Version } from "./version.js";

/** A page is read in one turn, so it ends early in a long run of deletion markers, as a purge leaves. */
const MAX_PAGE_MARKERS = 16 * MAX_PAGE_ITEMS;

/** Exactly what a store had accepted at one instant. Its files stay on disk until it is released, or the peer stops. */
export class Snapshot {
  private version: Version | undefined = undefined;
  private readonly losses = new Losses();

  constructor(tree: Tree, journal: Journal) {
    const unsynced = new Memtable(new EntryTable(journal.weight));
    for (const frame of journal.pending) unsynced.add(frame);
    const { memtables, partitions } = tree.version;
    this.version = new Version([unsynced, ...memtables.map((memtable) => memtable.fork())], partitions);
    this.losses.spans = tree.losses.spans;
    for (const file of this.version.files) file.pins++;
  }

  /** Throws `unavailable` for a span that was lost at that instant, or whose blocks have failed since. */
  scan(span: Span, options: ScanOptions): StoredItem[] {
    const { items, seen } = this.read(span, options, Number.POSITIVE_INFINITY);
    this.losses.check(seen);
    return items;
  }

  /** It ends before a lost span, and throws only if it begins in one. Peers damaged in different places then take turns. */
  page(span: Span): StoredPage {
    const { items, seen } = this.read(span, { limit: MAX_PAGE_ITEMS, maxBytes: MAX_PAGE_BYTES }, MAX_PAGE_MARKERS);
    const [loss] = this.losses.within(seen);
    if (!loss) return { items, covered: seen };
    if (loss.start === span.start) throw lostError(loss.cause);
    const covered = { start: span.start, end: loss.start };
    return { items: items.filter(({ position }) => position < covered.end), covered };
  }

  release(): void {
    for (const file of this.version?.files ?? []) file.pins--;
    this.version = undefined;
  }

  /** Only a forward read may limit its markers. */
  private read(span: Span, options: ScanOptions, maxMarkers: number): Omit<Collected, "bytes"> {
    const { version, losses } = this;
    invariant(version !== undefined, "a snapshot that is not released");
    let markers = 0;
    let stoppedAt: Position | undefined;
    const { items, seen } = collect(span, options, (reverse, visitor) =>
      version.visit(span, reverse, (position, record) => {
        if (record !== null) return visitor(position, record);
        if (++markers > maxMarkers) stoppedAt = position;
        return stoppedAt === undefined;
      }),
    );
    for (const { holes, index, name } of version.files) {
      for (const block of holes) losses.add(index.spanOf(block, block + 1), `${name} fails a checksum`);
    }
    return { items, seen: stoppedAt === undefined ? seen : { start: span.start, end: stoppedAt } };
  }
}
