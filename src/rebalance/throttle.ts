import { sleep } from "../base/clock.js";
import { REBALANCE_MS } from "../base/timings.js";
import { STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { busyCall } from "../protocol/moves.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { RangeVersion } from "../ring/range-edits.js";
import { rangeOfVersion } from "./evidence.js";

/** Paces all of one peer's copying, by the operator's limit and by the requests that it would delay. */
export class Throttle {
  /** Bytes copied ahead of the limit, as of `owedAt`. */
  private owed = 0;
  private owedAt = 0;
  private readonly others = new Map<PeerId, { askedAt: number; isBusy: boolean }>();

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "handlers" | "maps" | "membership" | "store" | "links">,
  ) {
    parts.handlers.serve(busyCall, () => parts.store.spareTime.isBusy());
  }

  /** Whether this peer or the other has requests that a transfer between them would delay. */
  mustYield(peer: PeerId): boolean {
    return this.parts.store.spareTime.isBusy() || (peer !== this.parts.self && this.isBusy(peer));
  }

  /** Whether neither a limit nor any request holds back transfers with these peers. One that is dead takes no part. */
  isFree(peers: readonly PeerId[]): boolean {
    const { maps, membership } = this.parts;
    const holdsBack = (peer: PeerId): boolean => membership.liveness(peer) !== "dead" && this.mustYield(peer);
    return maps.current.rebalance.limit === 0 && !peers.some(holdsBack);
  }

  /** For one transfer: what to await after each page. It rejects once the range has changed. */
  pacer(peer: PeerId, range: RangeVersion): (bytes: number) => Promise<void> {
    const { clock, maps, store } = this.parts;
    let resumedAt = clock.elapsed();
    return async (bytes) => {
      this.repay();
      this.owed += bytes;
      const restUntil = clock.elapsed() + (this.mustYield(peer) ? store.spareTime.report("move", resumedAt) : 0);
      for (;;) {
        const waitMs = Math.max(this.repay(), restUntil - clock.elapsed());
        if (waitMs < 1) break;
        await sleep(clock, Math.min(waitMs, REBALANCE_MS.recheck));
        if (!rangeOfVersion(maps.current, range)) throw STALE_MAP;
      }
      resumedAt = clock.elapsed();
    };
  }

  /** Returns how long it will be until nothing is owed. */
  private repay(): number {
    const { limit } = this.parts.maps.current.rebalance;
    const now = this.parts.clock.elapsed();
    this.owed = limit === 0 ? 0 : Math.max(0, this.owed - ((now - this.owedAt) * limit) / 1000);
    this.owedAt = now;
    return limit === 0 ? 0 : (this.owed * 1000) / limit;
  }

  /** By its latest answer, and busy until the first: a page never waits for one. */
  private isBusy(peer: PeerId): boolean {
    const { clock, links } = this.parts;
    const known = this.others.get(peer) ?? { askedAt: Number.NEGATIVE_INFINITY, isBusy: true };
    if (clock.elapsed() - known.askedAt >= REBALANCE_MS.askBusy) {
      known.askedAt = clock.elapsed();
      this.others.set(peer, known);
      const reply = (isBusy: boolean): void => {
        known.isBusy = isBusy;
      };
      links.call(peer, busyCall, undefined, { reply, fail: () => {} });
    }
    return known.isBusy;
  }
}
