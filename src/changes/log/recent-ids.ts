import type { SentEntry } from "../../model/log-entry.js";
import type { Position } from "../../ring/position.js";

/** It remembers between one and two times this many items. An append with an older floor has pages read. */
const MAX_ITEMS = 16_384;

/** For each item with a change in a shard's latest part, the highest counter there. */
export class RecentIds {
  /** It covers the offsets in [from, end). */
  from: number;
  private middle: number;
  private older = new Map<Position, number>();
  private newer = new Map<Position, number>();

  constructor(public end: number) {
    this.from = this.middle = end;
  }

  counterOf(position: Position): number | undefined {
    return this.newer.get(position) ?? this.older.get(position);
  }

  /** Takes what was just committed, which ends at `end`. */
  add(entries: readonly SentEntry[], end: number): void {
    for (const { position, counter } of entries) this.newer.set(position, counter);
    this.end = end;
    if (this.newer.size >= MAX_ITEMS) this.age();
  }

  /** Forgets the older half. */
  age(): void {
    [this.from, this.middle] = [this.middle, this.end];
    [this.older, this.newer] = [this.newer, new Map()];
  }
}
