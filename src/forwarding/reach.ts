import { RingletError } from "../base/errors.js";
import type { Membership } from "../gossip/membership.js";
import { holdersOf, type PeerId, type Range } from "../ring/cluster-map.js";
import { quorumSize, shortList } from "../ring/quorum.js";
import { type Links, type Readiness, STALLED, UNREACHABLE } from "../transport/links.js";

/** Whom this peer can expect an answer from, by gossip and by the state of its own links. It steers routing only. */
export class Reach {
  /** Why this peer's own copies count towards no quorum: it has restarted, and no majority has cleared it yet. */
  doubt: RingletError | undefined = undefined;

  constructor(private readonly parts: { self: PeerId; membership: Membership; links: Links }) {}

  readiness(peer: PeerId): Readiness {
    const liveness = this.parts.membership.liveness(peer);
    if (liveness === "dead") return UNREACHABLE;
    const readiness = this.parts.links.readiness(peer);
    return liveness === "suspect" ? Math.max(readiness, STALLED) : readiness;
  }

  has(peer: PeerId): boolean {
    return peer === this.parts.self || this.readiness(peer) < UNREACHABLE;
  }

  reachableHolders(range: Range): PeerId[] {
    return holdersOf(range).filter((peer) => this.has(peer));
  }

  /** The error for a range whose quorum is out of reach. */
  noQuorum(range: Range, asked: number | undefined, reachable: readonly PeerId[]): RingletError {
    const short = shortList(range, asked, reachable) ?? range.replicas;
    const missing = short.filter((peer) => !reachable.includes(peer));
    const names = missing.map((peer) => this.parts.membership.address(peer) ?? peer).join(", ");
    return new RingletError(
      "unavailable",
      `This key needs ${quorumSize(short, asked)} of its ${short.length} replicas, and there is no answer from ` +
        `${names}: see "ringlet status"`,
    );
  }
}
