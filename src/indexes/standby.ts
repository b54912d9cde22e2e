// Every replica of an item makes the same notes. One, the deliverer, handles them, and the others stand by.
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { type Claim, claimNotesCall, type Delivered, type Held, notesDeliveredCall } from "../protocol/notes.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Bundle } from "./note-queue.js";
import type { Notes } from "./notes.js";

/** A deliverer's latest claim. */
interface Progress {
  readonly heardAt: number;
  /** It had been through all the notes that it made before this. */
  readonly reached: number;
}

/**
 * A standby drops a note only when a deliverer has handled the same note after the standby had made it. The standby could
 * have sent those very requests itself, so nothing is lost by its not doing so.
 */
export class Standby {
  private readonly progress = new Map<number, Map<PeerId, Progress>>();

  constructor(
    private readonly parts: Pick<Parts, "clock" | "handlers" | "maps">,
    private readonly notes: Notes,
  ) {}

  serve(): void {
    const { handlers } = this.parts;
    handlers.serve(claimNotesCall, (claim) => this.answer(claim));
    handlers.serve(notesDeliveredCall, (delivered) => this.drop(delivered));
  }

  /** Whether to leave a bundle's notes to their deliverer: while they are young, or it is at work and may yet come to them. */
  mayWait(index: number, deliverer: PeerId, { born }: Bundle): boolean {
    const now = this.parts.clock.elapsed();
    const progress = this.progress.get(index)?.get(deliverer);
    const reached = progress && now - progress.heardAt < REPAIR_MS.indexStandby ? progress.reached : now;
    return reached - born < REPAIR_MS.indexStandby;
  }

  forget(index: number): void {
    this.progress.delete(index);
  }

  /**
   * Only synced notes show. Reads too show only what is synced, so until then a deleter could find this copy without the
   * term that it has gained, and delete the very write that is to stand for the note.
   */
  private answer({ index, deliverer, epoch, ageMs, ids }: Claim): Held {
    const { clock, maps } = this.parts;
    if (maps.current.tables.some(({ id }) => id === index)) {
      const progress = { heardAt: clock.elapsed(), reached: clock.elapsed() - ageMs };
      this.progress.set(index, (this.progress.get(index) ?? new Map<PeerId, Progress>()).set(deliverer, progress));
    }
    const recent = this.notes.recent.get(index);
    const held = Buffer.alloc(ids.length);
    let isCurrent = maps.current.epoch === epoch;
    recent?.queues.get(deliverer)?.find(ids, (place, { bundle }) => {
      held[place] = 1;
      isCurrent &&= bundle.epoch === epoch;
    });
    return { mark: { boot: this.notes.boot, bundle: recent?.shown ?? 0 }, isCurrent, held };
  }

  private drop({ index, deliverer, mark, ids }: Delivered): void {
    const queue = this.notes.recent.get(index)?.queues.get(deliverer);
    // Each run counts from 0, so another run's mark says nothing of which notes are older.
    if (mark.boot !== this.notes.boot) return;
    queue?.find(ids, (_, share, at) => {
      if (share.bundle.number <= mark.bundle) queue.drop(share, at);
    });
  }
}
