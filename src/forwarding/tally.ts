import { invariant } from "../base/errors.js";
import { holdersOf, type PeerId, type Range } from "../ring/cluster-map.js";
import { isQuorum } from "../ring/quorum.js";

const NOBODY: readonly PeerId[] = [];

/**
 * Counts the answers of a range's replicas to one request, and does no I/O. A peer is pending, perhaps slow, until it
 * has agreed or failed. Rounds extend this class, so that a put or a get allocates no second object for its tally.
 */
export class Tally {
  protected failed = NOBODY;
  /** Those that have failed, or were slow at some point. */
  protected laggards = NOBODY;
  private isLost = false;

  /** `quorum` is a majority unless given. `agreed` starts with the peers that need not be asked. */
  constructor(
    protected readonly range: Range,
    protected readonly quorum: number | undefined,
    protected readonly agreed: PeerId[] = [],
  ) {}

  count(peer: PeerId, vote: "agreed" | "failed" | "slow"): void {
    invariant(vote === "slow" || this.isPending(peer), "each peer to be counted once");
    if (vote === "agreed") this.agreed.push(peer);
    else this.laggards = [...this.laggards, peer];
    if (vote !== "failed") return;
    this.failed = [...this.failed, peer];
    this.isLost = !isQuorum(this.range, this.quorum, this.hopeful);
  }

  isPending(peer: PeerId): boolean {
    return !this.agreed.includes(peer) && !this.failed.includes(peer);
  }

  /** Won once a quorum has agreed, and lost once none can. While the range moves, both its lists need a quorum. */
  get result(): "pending" | "won" | "lost" {
    if (this.isLost) return "lost";
    return isQuorum(this.range, this.quorum, this.agreed) ? "won" : "pending";
  }

  /** The replicas that have agreed, or still may. */
  protected get hopeful(): PeerId[] {
    return holdersOf(this.range).filter((peer) => !this.failed.includes(peer));
  }
}
