import { BackgroundTask } from "../base/background-task.js";
import { WITNESS_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { journalPointCall } from "../protocol/gossip.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Store } from "../storage/store.js";
import type { JournalPoint } from "../transport/handlers.js";
import { isBeyond } from "./boots.js";
import { savedSightings } from "./saved-state.js";

/** How far this peer has seen each other member's journal reach. It tells them in every handshake. */
export class Witness {
  private readonly sightings: Map<PeerId, JournalPoint>;
  private isSaved = true;

  constructor(private readonly store: Store) {
    this.sightings = new Map(savedSightings.read(store));
  }

  sightingOf(peer: PeerId): JournalPoint | undefined {
    return this.sightings.get(peer);
  }

  serve(parts: Pick<Parts, "clock" | "log" | "handlers" | "maps">): void {
    const save = (): Promise<void> => {
      for (const peer of parts.maps.current.removed) this.sightings.delete(peer);
      return this.save();
    };
    const task = new BackgroundTask(parts, "save how far the others have written", save, () => WITNESS_MS.save);
    parts.handlers.serve(journalPointCall, (point, { peer }) => {
      const known = this.sightings.get(peer);
      // Reports on two links may overtake each other.
      if (known && !isBeyond(point, known)) return;
      this.sightings.set(peer, point);
      this.isSaved = false;
      task.wake(WITNESS_MS.save);
    });
  }

  async save(): Promise<void> {
    if (this.isSaved) return;
    this.isSaved = true;
    await savedSightings.write(this.store, [...this.sightings]).catch((error: unknown) => {
      this.isSaved = false;
      throw error;
    });
  }
}
