import { invariant } from "../base/errors.js";
import type { StoredItem } from "../model/record.js";
import type { Span } from "../ring/position.js";
import { EntryTable } from "./entry-table.js";
import type { Journal } from "./journal.js";
import { Losses } from "./losses.js";
import { Memtable } from "./memtable.js";
import { collect, type ScanOptions } from "./scan.js";
import type { Tree } from "./tree.js";
import { Version } from "./version.js";

/** Exactly what a store had accepted at one instant. Its files stay on disk until it is released, or the peer stops. */
export class Snapshot {
  private version: Version | undefined;
  private readonly losses = new Losses();

  constructor(tree: Tree, journal: Journal) {
    const unsynced = new Memtable(new EntryTable(0));
    for (const { frame, changes } of journal.pending) {
      const origin = unsynced.entries.append(frame);
      for (const { at } of changes) unsynced.show(origin + at);
    }
    const { memtables, partitions } = tree.version;
    this.version = new Version([unsynced, ...memtables.map((memtable) => memtable.fork())], partitions);
    this.losses.spans = tree.losses.spans;
    for (const file of this.version.files) file.pins++;
  }

  /** Throws `unavailable` for a span that was lost at that instant, or whose blocks have failed since. */
  scan(span: Span, options: ScanOptions): StoredItem[] {
    const { version, losses } = this;
    invariant(version !== undefined, "a snapshot that is not released");
    const { items, seen } = collect(span, options, (reverse, visitor) =>
      version.visit(span, reverse, (position, record) => record === null || visitor(position, record)),
    );
    for (const { holes, index, name } of version.files) {
      for (const block of holes) losses.add(index.spanOf(block, block + 1), `${name} fails a checksum`);
    }
    losses.check(seen);
    return items;
  }

  release(): void {
    for (const file of this.version?.files ?? []) file.pins--;
    this.version = undefined;
  }
}
