import { sleep } from "../base/clock.js";
import { STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { busyCall } from "../protocol/moves.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { RangeVersion } from "../ring/range-edits.js";
import { rangeOfVersion } from "./evidence.js";
import type { LoadTracker } from "./load.js";

/** While either end serves requests, a page is followed by a rest this many times as long as it took. */
export const REST_RATIO = 5;
/** A page that was slow for some other reason must not stop the copy for long. */
const MAX_REST_MS = 500;
const ASK_BUSY_EVERY_MS = 250;
/** How soon a waiting copy notices a new limit, a resume or a cancel. */
const RECHECK_MS = 200;

/** Paces all of one peer's copying, by the operator's limit and by the requests that it would delay. */
export class Throttle {
  /** Bytes copied ahead of the limit, as of `owedAt`. */
  private owed = 0;
  private owedAt = 0;
  private restUntil = 0;
  private chargedUntil = 0;
  private readonly others = new Map<PeerId, { askedAt: number; isBusy: boolean }>();

  constructor(
    private readonly parts: Parts,
    private readonly load: LoadTracker,
  ) {
    parts.handlers.serve(busyCall, () => load.isBusy);
  }

  /** Whether this peer or the other has requests that a transfer between them would delay. */
  mustYield(peer: PeerId): boolean {
    return this.load.isBusy || (peer !== this.parts.self && this.isBusy(peer));
  }

  /** For one transfer: what to await after each page. It rejects once the range has changed. */
  pacer(peer: PeerId, range: RangeVersion): (bytes: number) => Promise<void> {
    const { clock, maps } = this.parts;
    let resumedAt = clock.elapsed();
    return async (bytes) => {
      const now = clock.elapsed();
      this.repay();
      this.owed += bytes;
      if (this.mustYield(peer)) {
        // Pages travel side by side. Charging each for the same stretch of time would multiply the rest.
        const workedMs = now - Math.max(resumedAt, this.chargedUntil);
        this.chargedUntil = now;
        this.restUntil = Math.max(this.restUntil, now) + Math.min(MAX_REST_MS, workedMs * REST_RATIO);
      }
      const { restUntil } = this;
      for (;;) {
        const waitMs = Math.max(this.repay(), restUntil - clock.elapsed());
        if (waitMs < 1) break;
        await sleep(clock, Math.min(waitMs, RECHECK_MS));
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
    if (clock.elapsed() - known.askedAt >= ASK_BUSY_EVERY_MS) {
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
