// A note says that this peer's copy of an item has gained or lost terms. Most are _recent_: held in memory, and on disk
// in a bundle. The rest are _filed_, each under its own entry, where there is room for any number.
import { randomNumericId } from "../base/random.js";
import type { Parts } from "../forwarding/parts.js";
import { NO_VALUE } from "../model/content.js";
import { OUTBOX_PREFIX } from "../model/key-space.js";
import { encodeOverwrite } from "../model/record.js";
import { changeEach } from "../repair/pages.js";
import type { Index, Range } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import type { Derived, OnAppend } from "../storage/records.js";
import { MAX_NOTE_TERMS } from "./bundles.js";
import { delivererOf } from "./claims.js";
import { entriesOf, type Note } from "./noted.js";
import { type Common, RecentNotes } from "./recent-notes.js";

/** Of all indexes together: about 400,000 short notes. The last write may go past it. */
const MAX_RECENT_BYTES = 32 * 1024 * 1024;

export class Notes implements Common {
  onFirst: (index: number) => void = () => {};
  readonly boot: number;
  made = 0;
  room = MAX_RECENT_BYTES;
  readonly recent = new Map<number, RecentNotes>();

  constructor(private readonly parts: Pick<Parts, "self" | "clock" | "random" | "store" | "maps" | "reach">) {
    this.boot = randomNumericId(parts.random);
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
  take(range: Range, index: Index, note: Note): (Derived | OnAppend)[] {
    const recent = this.recentOf(index.id);
    if (this.room <= 0) {
      // A filed note does not replace a recent one, which may therefore be out of date.
      recent.outdatedUpTo = this.made;
      return entriesOf(index, note).map((entry) => this.filed(entry));
    }
    const deliverer = delivererOf(this.parts, range);
    if (note.gained.length + note.lost.length <= MAX_NOTE_TERMS) return [() => recent.add(deliverer, note)];
    return partsOf(note).map((part) => () => recent.add(deliverer, part));
  }

  /**
   * Whether a filed note is a gain is read from the item, so it does not matter which of two is written last.
   * No two are alike, so one that was renewed while it was being handled is not dropped.
   */
  filed(entry: Position, madeAt = this.parts.clock.now()): Derived {
    const stamp = { time: Math.max(0, Math.floor(madeAt)), origin: ++this.made };
    return [OUTBOX_PREFIX + entry, encodeOverwrite(stamp, NO_VALUE)];
  }

  /** Resolves once their notes are on disk. */
  file(entries: readonly Position[], madeAt?: number): Promise<void> {
    const notes = entries.map((entry) => this.filed(entry, madeAt)).map((note) => ({ position: note[0], note }));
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

/** Gains first, so that a deleter has fewer bridges to write. */
function partsOf(note: Note): Note[] {
  const parts: Note[] = [];
  for (const kind of ["gained", "lost"] as const) {
    for (let at = 0; at < note[kind].length; at += MAX_NOTE_TERMS) {
      const terms = { gained: [], lost: [], [kind]: note[kind].slice(at, at + MAX_NOTE_TERMS) };
      parts.push({ ...note, ...terms, id: note.id - parts.length, isWhole: false });
    }
  }
  return parts;
}
