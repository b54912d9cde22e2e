import { REBALANCE_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import type { RebalanceOutcome } from "../protocol/rebalance-reports.js";
import type { Run } from "../protocol/surveys.js";
import { rangesOf } from "../ring/cluster-map.js";
import { imbalance, isSettled } from "../ring/planner.js";
import type { Copier } from "./catch-up.js";
import { noLatencies, p99, sumLatencies } from "./latencies.js";
import type { LoadTracker } from "./load.js";

/** What the latest rebalance gained and cost. It is kept in memory: a peer that restarts forgets its part. */
export class History {
  private begun: Pick<Run, "fromEpoch" | "imbalanceBefore" | "resting" | "during"> | undefined = undefined;
  private ended: Pick<Run, "toEpoch" | "imbalanceAfter"> | undefined = undefined;
  private hasSettled = false;
  private beganAt = 0;
  private endedAt = 0;

  constructor(
    private readonly parts: Pick<Parts, "clock" | "maps">,
    private readonly load: LoadTracker,
    private readonly copier: Copier,
  ) {}

  /** So far, if it is still under way. */
  get run(): Run | undefined {
    const { begun, ended, copier, parts } = this;
    if (!begun) return undefined;
    const map = parts.maps.current;
    return {
      ...begun,
      ...(ended ?? { toEpoch: map.epoch, imbalanceAfter: imbalance(map) }),
      durationMs: (ended ? this.endedAt : parts.clock.elapsed()) - this.beganAt,
      bytes: copier.bytes,
      items: copier.items,
    };
  }

  follow(): void {
    const { load, copier, parts } = this;
    const map = parts.maps.current;
    const now = parts.clock.elapsed();
    if (rangesOf(map).some(({ next }) => next)) {
      if (!this.begun || (this.ended && (this.hasSettled || now - this.endedAt > REBALANCE_MS.sameRun))) {
        const latencies = { resting: load.recentLatencies(), during: noLatencies() };
        this.begun = { fromEpoch: map.epoch, imbalanceBefore: imbalance(map), ...latencies };
        [this.beganAt, copier.bytes, copier.items] = [now, 0, 0];
      }
      this.ended = undefined;
      this.hasSettled = false;
      load.recording = this.begun.during;
    } else if (this.begun && !this.ended) {
      this.ended = { toEpoch: map.epoch, imbalanceAfter: imbalance(map) };
      this.endedAt = now;
      load.recording = undefined;
    }
    if (this.ended) this.hasSettled ||= isSettled(map);
  }
}

/** Puts together the peers' parts in the latest rebalance. */
export function outcomeOf(all: readonly Run[]): RebalanceOutcome | undefined {
  const [last] = all.toSorted((a, b) => b.toEpoch - a.toEpoch || a.fromEpoch - b.fromEpoch);
  if (!last) return undefined;
  const runs = all.filter(({ toEpoch }) => toEpoch > last.fromEpoch || toEpoch === last.toEpoch);
  const [first = last] = runs.toSorted((a, b) => a.fromEpoch - b.fromEpoch);
  return {
    durationMs: Math.max(...runs.map(({ durationMs }) => durationMs)),
    bytes: runs.reduce((sum, { bytes }) => sum + bytes, 0),
    items: runs.reduce((sum, { items }) => sum + items, 0),
    imbalance: { before: first.imbalanceBefore, after: last.imbalanceAfter },
    p99Ms: {
      before: p99(sumLatencies(runs.map(({ resting }) => resting))),
      during: p99(sumLatencies(runs.map(({ during }) => during))),
    },
  };
}
