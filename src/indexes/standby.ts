// Every replica of an item makes the same notes. One, the deliverer, handles them, and the others stand by.
import { randomNumericId } from "../base/random.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { TOMBSTONE } from "../model/content.js";
import { OUTBOX_PREFIX } from "../model/key-space.js";
import { decodeSet, encodeOverwrite, highestTimeOf, liveUntil, type RecordBytes } from "../model/record.js";
import { type Delivered, markNotesCall, type NoteMark, notesDeliveredCall } from "../protocol/replica-listings.js";
import { changeEach } from "../repair/pages.js";
import type { PeerId, Range } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import { NO_VALUE, type Notes } from "./entries.js";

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
  private readonly boot: number;
  private readonly progress = new Map<number, Map<PeerId, Progress>>();
  private noted = 0;

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "random" | "store" | "handlers" | "maps" | "reach">,
  ) {
    this.boot = randomNumericId(parts.random);
  }

  /** No two are alike, so a note that was renewed while it was being handled is not dropped. */
  newNotes(): Notes {
    const stamp = { time: Math.max(0, Math.floor(this.parts.clock.now())), origin: ++this.noted };
    return { gained: encodeOverwrite(stamp, NO_VALUE), lost: encodeOverwrite(stamp, TOMBSTONE) };
  }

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

  /** Whether to leave a note to its deliverer: while it is young, or that peer is at work and may yet come to it. */
  mayWait(index: number, deliverer: PeerId, note: RecordBytes): boolean {
    const { clock } = this.parts;
    const madeAt = highestTimeOf(note);
    const age = clock.now() - madeAt;
    // After a clock was set back, the note's age is unknown.
    if (age < REPAIR_MS.indexStandby) return age >= 0;
    const progress = this.progress.get(index)?.get(deliverer);
    return (
      progress !== undefined &&
      clock.elapsed() - progress.heardAt < REPAIR_MS.indexStandby &&
      madeAt >= progress.lastBegan
    );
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
    const { boot, noted } = this;
    // Reads show only what is synced. Until then a deleter could find this copy without the term that it has gained,
    // and delete the very write that is to stand for the note.
    await this.parts.store.sync();
    return { boot, noted };
  }

  private async drop({ mark, gained, lost }: Delivered): Promise<void> {
    const { store } = this.parts;
    // Each run counts from 0, so another run's mark says nothing of which notes are older.
    if (mark.boot !== this.boot) return;
    const notes = [...gained, ...lost].map((entry, at) => ({
      position: OUTBOX_PREFIX + entry,
      isGain: at < gained.length,
    }));
    await changeEach(this.parts, notes, () => ({ position, isGain }) => {
      const note = store.latest(position);
      if (note && liveUntil(note) > 0 === isGain && decodeSet(note).context.floor.origin <= mark.noted)
        store.drop(position);
    });
  }
}
