import { messageOf } from "../../base/errors.js";
import { MAX_PAGE_ITEMS } from "../../base/limits.js";
import { Serial } from "../../base/serial.js";
import type { PeerId, Range } from "../../ring/cluster-map.js";
import { isQuorum } from "../../ring/quorum.js";
import type { ReplicationParts } from "../parts.js";
import type { RangeProposer } from "./proposer.js";

/** Keys learned one by one under a ballot, before the whole range is. A range that is hardly used is not worth comparing. */
const FIRST_TRY = 8;

/**
 * Learning a key takes a round before its first write under each ballot, so every insert would take two. But a replica
 * that has promised the ballot accepts nothing older. So once the owner has pulled the range from a majority of such
 * replicas, its own record of any key is the one that such a round would find.
 */
export class RangeLearning {
  /** Resolves once this peer holds all that the other had accepted in the range. Set before the peer takes any request. */
  pull!: (range: Range, peer: PeerId) => Promise<void>;
  private readonly serial = new Serial();

  constructor(private readonly parts: Pick<ReplicationParts, "self" | "log" | "reach" | "store">) {}

  /** Counts a round that knowing the range would have spared. A try that fails is made again at twice the count. */
  noteLearned(proposer: RangeProposer): void {
    if (!Number.isInteger(Math.log2(++proposer.keysLearned)) || proposer.keysLearned < FIRST_TRY) return;
    const learn = (): Promise<void> => this.learn(proposer);
    this.isSmall(proposer.range)
      .then((isSmall) => (isSmall ? learn() : this.serial.run(learn)))
      .catch((error: unknown) => this.parts.log.debug({}, `Could not learn a whole range: ${messageOf(error)}`));
  }

  /** A small range does not wait behind others, since under a load of inserts it would not stay small. */
  private async isSmall(range: Range): Promise<boolean> {
    await this.parts.store.counted;
    return this.parts.store.totals(range).count <= MAX_PAGE_ITEMS;
  }

  private async learn(proposer: RangeProposer): Promise<void> {
    const { self, reach } = this.parts;
    const { range } = proposer;
    const pulled = [self];
    const others = proposer.promisers.filter((peer) => peer !== self);
    for (const peer of others.sort((a, b) => reach.readiness(a) - reach.readiness(b))) {
      if (!proposer.lasts || proposer.knowsRange || isQuorum(range, undefined, pulled)) break;
      await this.pull(range, peer);
      pulled.push(peer);
    }
    proposer.knowsRange ||= isQuorum(range, undefined, pulled);
  }
}
