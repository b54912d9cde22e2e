// One round of anti-entropy: after it, every replica of a range has all that any of them had when it began.

import { sleep } from "../base/clock.js";
import { hasCode, invariant, RingletError, toRingletError } from "../base/errors.js";
import { shuffled } from "../base/random.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import type { PeerId, Range } from "../ring/cluster-map.js";
import { isLost } from "../storage/losses.js";
import { differingRanges } from "./fingerprints.js";
import { partsNotLost } from "./losses.js";
import { scopeOf } from "./pages.js";
import { type ReconcileOptions, reconcile } from "./reconcile.js";

/** Ranges reconciled at once. */
const LANES = 2;

export class Round {
  /** Pairs of a range and another of its replicas: those to compare, and those finished with. */
  comparisons = 0;
  compared = 0;
  /** Records sent and received, and their bytes. */
  items = 0;
  bytes = 0;
  /** Why each of these ranges may still differ. */
  readonly failures = new Map<Range, RingletError>();
  private readonly shared = new Map<PeerId, Range[]>();

  /**
   * A round skips a move's newcomers: copying to them here would bypass the move's throttle. While `isGentle` holds, it
   * rests after each small step. Writes on their way make most leaves differ, so a busy peer would otherwise stop to read them all.
   */
  constructor(
    private readonly parts: Parts,
    ranges: readonly Range[],
    private readonly isGentle: () => boolean = () => false,
  ) {
    for (const range of ranges) {
      invariant(range.replicas.includes(parts.self), "a round to cover only this peer's ranges");
      for (const peer of range.replicas.filter((replica) => replica !== parts.self)) {
        if (!this.shared.get(peer)?.push(range)) this.shared.set(peer, [range]);
        this.comparisons++;
      }
    }
  }

  /** Never rejects. */
  async run(): Promise<this> {
    const visits = shuffled(this.parts.random, this.shared);
    for (const [peer, ranges] of visits) {
      const before = this.compared;
      await this.visit(peer, ranges, "both", () => this.compared++);
      this.compared = before + ranges.length;
    }
    // Those visited earlier may lack what the later ones had.
    for (const [turn, [peer, ranges]] of visits.entries()) {
      const later = new Set(visits.slice(turn + 1).map(([other]) => other));
      const behind = ranges.filter(({ replicas }) => replicas.some((replica) => later.has(replica)));
      if (behind.length > 0) await this.visit(peer, behind, "push", () => {});
    }
    return this;
  }

  private async visit(peer: PeerId, ranges: Range[], direction: "both" | "push", onDone: () => void): Promise<void> {
    const { parts } = this;
    const fail = (failed: readonly Range[], error: unknown): void => {
      for (const range of failed) this.failures.set(range, toRingletError(error));
    };
    const work = async (queue: Range[]): Promise<void> => {
      for (let range = queue.pop(); range; range = queue.pop()) {
        const options = { ...scopeOf(range), peer, direction, onBytes: this.pacer(), isGentle: this.isGentle };
        try {
          await reconcile(parts, options);
          onDone();
        } catch (error) {
          fail(hasCode(error, "stale-map") || isLost(error) ? [range] : [range, ...queue.splice(0)], error);
          if (isLost(error)) await reconcileAroundLosses(parts, options).catch(() => {});
        }
      }
    };
    try {
      const name = parts.membership.address(peer) ?? peer;
      if (!parts.reach.has(peer)) throw new RingletError("unavailable", `${name} cannot be reached`);
      // When a peer returns, all its partners start at once. In different orders they share the work, not repeat it.
      const queue = shuffled(parts.random, await differingRanges(parts, peer, ranges));
      await Promise.all(Array.from({ length: LANES }, () => work(queue)));
    } catch (error) {
      fail(ranges, error);
    }
  }

  /** For one reconciliation: what it awaits after each step. */
  private pacer(): (bytes: number, items: number) => Promise<void> {
    const { clock, store } = this.parts;
    let resumedAt = clock.elapsed();
    return async (bytes, items) => {
      this.bytes += bytes;
      this.items += items;
      if (!this.isGentle()) return;
      // A round that falls due meanwhile waits for this one, so no rest outlasts the check for that.
      await sleep(clock, Math.min(store.spareTime.report("periodicRepair", resumedAt), REPAIR_MS.tick));
      resumedAt = clock.elapsed();
    };
  }
}

async function reconcileAroundLosses(parts: Parts, options: ReconcileOptions): Promise<void> {
  for (const span of await partsNotLost(parts, [parts.self, options.peer], options.span)) {
    await reconcile(parts, { ...options, span });
  }
}
