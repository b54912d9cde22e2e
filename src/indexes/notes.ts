// A note says that this peer's copy of an item has gained or lost a term. Most are _recent_: held in memory, and on disk
// in a bundle. The rest are _filed_, each under its own entry, where there is room for any number.
import { randomNumericId } from "../base/random.js";
import type { Parts } from "../forwarding/parts.js";
import { OUTBOX_PREFIX } from "../model/key-space.js";
import { encodeOverwrite } from "../model/record.js";
import type { NoteMark } from "../protocol/notes.js";
import { changeEach } from "../repair/pages.js";
import type { Position } from "../ring/position.js";
import type { Derived, OnAppend } from "../storage/records.js";
import { NO_VALUE } from "./entries.js";
import type { TermChange } from "./noted.js";
import { type Common, RecentNotes, weightOf } from "./recent-notes.js";

/** Of all indexes together: about 180,000 short notes. */
const MAX_RECENT_BYTES = 32 * 1024 * 1024;

export class Notes implements Common {
  onFirst: (index: number) => void = () => {};
  readonly boot: number;
  made = 0;
  room = MAX_RECENT_BYTES;
  readonly recent = new Map<number, RecentNotes>();

  constructor(private readonly parts: Pick<Parts, "clock" | "random" | "store" | "maps">) {
    this.boot = randomNumericId(parts.random);
  }

  get mark(): NoteMark {
    return { boot: this.boot, noted: this.made };
  }

  recentOf(index: number): RecentNotes {
    let recent = this.recent.get(index);
    if (!recent) {
      recent = new RecentNotes(this.parts, this, index);
      this.recent.set(index, recent);
    }
    return recent;
  }

  /** What a write does for the terms that it changes. */
  take(index: number, changes: readonly TermChange[]): (Derived | OnAppend)[] {
    const recent = this.recentOf(index);
    if (weightOf(changes) <= this.room) return [() => recent.add(changes)];
    // A filed note does not replace a recent one, which may therefore be out of date.
    recent.outdatedUpTo = this.made;
    return changes.map(({ entry }) => this.filed(entry));
  }

  /**
   * Whether a filed note is a gain is read from the item, so it does not matter which of two is written last.
   * No two are alike, so one that was renewed while it was being handled is not dropped.
   */
  filed(entry: Position): Derived {
    const stamp = { time: Math.max(0, Math.floor(this.parts.clock.now())), origin: ++this.made };
    return [OUTBOX_PREFIX + entry, encodeOverwrite(stamp, NO_VALUE)];
  }

  /** Resolves once their notes are on disk. */
  file(entries: readonly Position[]): Promise<void> {
    const notes = entries.map((entry) => this.filed(entry)).map((note) => ({ position: note[0], note }));
    return changeEach(
      this.parts,
      notes,
      () =>
        ({ note }) =>
          this.parts.store.addDerived([note]),
    );
  }

  forget(index: number): void {
    this.recent.get(index)?.close();
    this.recent.delete(index);
  }
}
