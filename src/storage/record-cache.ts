import type { Position } from "../ring/position.js";
import { bloomHash } from "./bloom.js";
import { entryOf, Key, type Lookup } from "./entry.js";
import { EntryTable } from "./entry-table.js";
import type { ReadTimer } from "./read-timer.js";
import type { Version } from "./version.js";

/** Beside the copying of a larger record, its lookup costs little. */
const MAX_OFFERED_BYTES = 2048;

/** What the sorted files hold for the keys that were read lately. Compaction changes none of that, but a flush does. */
export class RecordCache {
  /** Lookups so far. */
  uses = 0;
  private readonly entries: EntryTable;
  private readonly fetching = new Map<Position, Promise<void>>();
  private clears = 0;

  constructor(
    private readonly maxWeight: number,
    private readonly timer: ReadTimer,
  ) {
    this.entries = new EntryTable(maxWeight);
  }

  get isFull(): boolean {
    return this.entries.weight >= this.maxWeight;
  }

  get(key: Key, hash: number): Lookup {
    this.uses++;
    return this.entries.get(key, hash);
  }

  /** A full cache takes nothing. Making room each time would cost a store far larger than it a copy for every read. */
  offer(position: Position, record: Lookup): void {
    if (!this.isFull && (record?.length ?? 0) <= MAX_OFFERED_BYTES) this.add(position, record);
  }

  /** Brings a key into the cache. It never fails, since the lookup that follows will meet the same trouble. */
  fetch(position: Position, version: Version): Promise<void> {
    let fetched = this.fetching.get(position);
    if (!fetched) {
      const end = (): void => void this.fetching.delete(position);
      fetched = this.load(position, version).then(end, end);
      this.fetching.set(position, fetched);
    }
    return fetched;
  }

  clear(): void {
    this.clears++;
    this.entries.clear();
  }

  free(): void {
    this.entries.free();
  }

  private async load(position: Position, version: Version): Promise<void> {
    const { clears } = this;
    const key = Key.of(position);
    const hash = bloomHash(key.view, 0);
    const files = version.filesAt(position);
    let record: Lookup;
    for (const file of files) file.pins++;
    try {
      for (const file of files) {
        record = this.timer.isProbeDue ? file.get(key, hash) : await file.fetch(key, hash);
        if (record !== undefined) break;
      }
    } finally {
      for (const file of files) file.pins--;
    }
    // After a flush or damage, the files that were read may no longer have the answer.
    if (clears !== this.clears) return;
    if (this.isFull) this.entries.clear();
    this.add(position, record);
  }

  private add(position: Position, record: Lookup): void {
    this.entries.show(this.entries.append(entryOf(position, record ?? undefined)));
  }
}
