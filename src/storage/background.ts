import { type Clock, nextTurn, sleep } from "../base/clock.js";
import type { Log } from "../base/log.js";
import type { Job, SpareTime } from "../base/spare-time.js";
import type { Catalog } from "./catalog.js";
import type { StoreLimits } from "./store-limits.js";
import type { Tree } from "./tree.js";

/** What flush, compaction and scrub work with. The clock stops when the store closes, which ends them. */
export interface Background {
  readonly tree: Tree;
  readonly catalog: Catalog;
  readonly clock: Clock;
  readonly log: Log;
  readonly spareTime: SpareTime;
  readonly limits: StoreLimits;
}

/** Closing the files fails the jobs under way, which is no trouble to report. So this then never resolves. */
export function unlessClosed({ clock }: Background): Promise<void> {
  return nextTurn(clock);
}

/**
 * A job's pause between slices. Replicas take the same writes, so flat out they would all be busy at once. The pauses
 * therefore shrink by degrees: they are whole up to an `urgency` of 0, and gone from 1 on.
 */
export function pacer({ clock, spareTime }: Background, job: Job, urgency: () => number): () => Promise<void> {
  let began = clock.elapsed();
  return async () => {
    const level = Math.max(0, urgency());
    await (level >= 1 ? nextTurn(clock) : sleep(clock, spareTime.report(job, began, level)));
    began = clock.elapsed();
  };
}
