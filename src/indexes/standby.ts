// Every replica of an item makes the same notes. One, the deliverer, handles them, and the others stand by.
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { type Delivered, markNotesCall, type NoteMark, notesDeliveredCall } from "../protocol/notes.js";
import type { PeerId, Range } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import type { Position } from "../ring/position.js";
import type { Notes } from "./notes.js";
import type { RecentNote } from "./recent-notes.js";

/** Forgetting them costs their notes only a wait. */
const MAX_MISSED = 8192;

/** What a standby has heard from one deliverer of one index. */
interface Progress {
  readonly pass: number;
  /** By the wall clock that notes are stamped with, when that pass began, and when the one before it did. */
  readonly began: number;
  readonly lastBegan: number;
  heardAt: number;
}

/**
 * A standby drops a note only when a deliverer has handled it after the standby's _mark_, and the note is older than
 * that mark. The standby could have sent those very requests itself, so nothing is lost by its not doing so.
 */
export class Standby {
  private readonly progress = new Map<number, Map<PeerId, Progress>>();
  /** Entries that a deliverer handled before this peer had noted them, and so will not come to again. */
  private readonly missed = new Set<Position>();

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "store" | "handlers" | "maps" | "reach">,
    private readonly notes: Notes,
  ) {}

  serve(): void {
    const { handlers } = this.parts;
    handlers.serve(markNotesCall, ({ deliverer, index, pass }) => {
      this.hear(index, deliverer, pass);
      return this.mark();
    });
    handlers.serve(notesDeliveredCall, (delivered) => this.drop(delivered));
  }

  /** The first replica in reach. Peers may disagree, which costs only a second write or a wait. */
  delivererOf({ replicas }: Range): PeerId {
    const { self, maps, reach } = this.parts;
    if (!hasFeature(maps.current, STANDBYS)) return self;
    return replicas.find((peer) => peer === self || reach.has(peer)) ?? self;
  }

  /** Tells whether to leave a note to its deliverer: while it is young, or that peer is at work and may yet come to it. */
  patience(index: number): (deliverer: PeerId, note: RecentNote) => boolean {
    const { clock } = this.parts;
    const [now, elapsed] = [clock.now(), clock.elapsed()];
    return (deliverer, { entry, bundle: { madeAt } }) => {
      if (this.missed.size > 0 && this.missed.delete(entry)) return false;
      // After a clock was set back, the note's age is unknown.
      if (now - madeAt < REPAIR_MS.indexStandby) return now >= madeAt;
      const progress = this.progress.get(index)?.get(deliverer);
      return (
        progress !== undefined && elapsed - progress.heardAt < REPAIR_MS.indexStandby && madeAt >= progress.lastBegan
      );
    };
  }

  forget(index: number): void {
    this.progress.delete(index);
  }

  private hear(index: number, deliverer: PeerId, pass: number): void {
    const { clock, maps } = this.parts;
    if (!maps.current.tables.some(({ id }) => id === index)) return;
    const all = this.progress.get(index) ?? new Map<PeerId, Progress>();
    const known = all.get(deliverer);
    if (known?.pass === pass) known.heardAt = clock.elapsed();
    else all.set(deliverer, { pass, began: clock.now(), lastBegan: known?.began ?? 0, heardAt: clock.elapsed() });
    this.progress.set(index, all);
  }

  private async mark(): Promise<NoteMark> {
    const { mark } = this.notes;
    // Reads show only what is synced. Until then a deleter could find this copy without the term that it has gained,
    // and delete the very write that is to stand for the note.
    await this.parts.store.sync();
    return mark;
  }

  private drop({ index, mark, gained, lost }: Delivered): void {
    const recent = this.notes.recent.get(index);
    // Each run counts from 0, so another run's mark says nothing of which notes are older.
    if (!recent || mark.boot !== this.notes.boot) return;
    if (this.missed.size > MAX_MISSED) this.missed.clear();
    const dropAll = (entries: readonly Position[], isGain: boolean): void => {
      for (const entry of entries) {
        const note = recent.byEntry.get(entry);
        if (note?.isGain === isGain && note.number <= mark.noted) recent.drop(note);
        else this.missed.add(entry);
      }
    };
    dropAll(gained, true);
    dropAll(lost, false);
  }
}
