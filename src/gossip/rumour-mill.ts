import type { Rumour } from "../protocol/gossip.js";
import type { PeerId } from "../ring/cluster-map.js";

/** The rest wait for a later message. */
const MAX_RUMOURS_PER_MESSAGE = 16;

/** The rumours still worth passing on: at most one about each member. */
export class RumourMill {
  private readonly entries = new Map<PeerId, { readonly rumour: Rumour; told: number }>();

  add(rumour: Rumour): void {
    this.entries.set(rumour.id, { rumour, told: 0 });
  }

  forget(id: PeerId): void {
    this.entries.delete(id);
  }

  /** The least told go first. Each is told a number of times that grows as log n, which is enough to reach everyone. */
  take(clusterSize: number): Rumour[] {
    if (this.entries.size === 0) return [];
    const limit = 2 * Math.ceil(Math.log2(clusterSize + 1));
    const chosen = [...this.entries.values()].sort((a, b) => a.told - b.told).slice(0, MAX_RUMOURS_PER_MESSAGE);
    for (const entry of chosen) if (++entry.told >= limit) this.entries.delete(entry.rumour.id);
    return chosen.map(({ rumour }) => rumour);
  }
}
