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

/** A job's pause between slices. Replicas take the same writes, so flat out they would all be busy at once. */
export function pacer({ clock, spareTime }: Background, job: Job, isUrgent: () => boolean): () => Promise<void> {
  let began = clock.elapsed();
  return async () => {
    await (isUrgent() ? nextTurn(clock) : sleep(clock, spareTime.report(job, began)));
    began = clock.elapsed();
  };
}
