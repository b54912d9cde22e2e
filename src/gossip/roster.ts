import { type Random, randomBelow } from "../base/random.js";
import type { Rumour } from "../protocol/gossip.js";
import type { PeerId } from "../ring/cluster-map.js";

/** What is believed of each of the other members, and the ways to choose among them. */
export class Roster {
  readonly beliefs = new Map<PeerId, Rumour>();
  /** In order of id, starting after this peer's own. */
  private circle: PeerId[] = [];
  private unprobed: PeerId[] = [];

  constructor(
    private readonly self: PeerId,
    private readonly random: Random,
  ) {}

  /** Counts this peer too. */
  get clusterSize(): number {
    return this.circle.length + 1;
  }

  /** Returns the peers that came or went. A newcomer is taken to be alive. */
  setMembers(addresses: ReadonlyMap<PeerId, string>): PeerId[] {
    const changed = this.circle.filter((id) => !addresses.has(id));
    for (const id of changed) this.beliefs.delete(id);
    for (const [id, address] of addresses) {
      if (id === this.self || this.beliefs.has(id)) continue;
      this.beliefs.set(id, { id, incarnation: 0, liveness: "alive", address, release: undefined });
      changed.push(id);
    }
    if (changed.length > 0) {
      const ids = [...this.beliefs.keys()].sort();
      this.circle = [...ids.filter((id) => id > this.self), ...ids.filter((id) => id < this.self)];
    }
    return changed;
  }

  isAlive(id: PeerId): boolean {
    return this.beliefs.get(id)?.liveness === "alive";
  }

  /** Whether it is a member that is alive or suspect. */
  mayBeAlive(id: PeerId): boolean {
    return (this.beliefs.get(id)?.liveness ?? "dead") !== "dead";
  }

  /** Every live peer is some peer's successor, which bounds how long a failure goes unprobed. */
  successor(): PeerId | undefined {
    return this.circle.find((id) => this.isAlive(id));
  }

  /** Goes through all that may be alive in a random order, and then through them again. */
  nextInTurn(): PeerId | undefined {
    const eligible = (id: PeerId): boolean => this.mayBeAlive(id);
    const next = this.draw(this.unprobed, eligible);
    if (next !== undefined) return next;
    this.unprobed = [...this.circle];
    return this.draw(this.unprobed, eligible);
  }

  /** Up to `count` distinct peers, at random. */
  sample(count: number, eligible: (id: PeerId) => boolean): PeerId[] {
    const pool = [...this.circle];
    const chosen: PeerId[] = [];
    while (chosen.length < count) {
      const id = this.draw(pool, eligible);
      if (id === undefined) break;
      chosen.push(id);
    }
    return chosen;
  }

  /** Takes peers out of the pool at random until one is eligible. */
  private draw(pool: PeerId[], eligible: (id: PeerId) => boolean): PeerId | undefined {
    while (pool.length > 0) {
      const at = randomBelow(this.random, pool.length);
      const id = pool[at] as PeerId;
      pool[at] = pool.at(-1) as PeerId;
      pool.pop();
      if (eligible(id)) return id;
    }
    return undefined;
  }
}
