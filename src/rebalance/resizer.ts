import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import { REBALANCE_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { type ClusterMap, rangesOf } from "../ring/cluster-map.js";
import { withTables } from "../ring/next-map.js";
import { beginPlan } from "../ring/planner.js";
import type { Position } from "../ring/position.js";
import { withHot } from "../ring/range-edits.js";
import { planResizing, resize } from "../ring/resizing.js";
import { type Driver, driversOf } from "./driver.js";
import { warmRanges } from "./load-balancing.js";
import { sampleLoad } from "./load-sample.js";

/** On the driver, fits the ranges to what they hold and to the requests that they take. */
export function keepRangesSized(parts: Parts, agreement: Agreement, driver: Driver): void {
  /** When each hot range, by its start, last had requests. A new driver starts the count again. */
  let warmAt = new Map<Position, number>();
  const task: BackgroundTask = new BackgroundTask(parts, "split or merge ranges", async () => {
    task.wake(REBALANCE_MS.resize);
    if (driversOf(parts)[0] !== parts.self) return warmAt.clear();
    if (!isResting(parts.maps.current)) return;
    const sampled = await sampleLoad(parts, { sizes: true });
    const now = parts.clock.elapsed();
    const hot = rangesOf(parts.maps.current).filter((range) => range.hot);
    const warm = new Set(hot.length > 0 && sampled.isComplete ? warmRanges(parts.maps.current, sampled.hits) : hot);
    warmAt = new Map(hot.map((range) => [range.start, warm.has(range) ? now : (warmAt.get(range.start) ?? now)]));
    const cooled = [...warmAt].filter(([, since]) => now - since >= REBALANCE_MS.cooling).map(([start]) => start);
    await agreement.changeIfDue((map) => {
      if (!isResting(map)) return undefined;
      const byLoad = driver.planByLoad(map, sampled);
      if (byLoad && !driver.holdOn(map, byLoad)) return beginPlan(map, byLoad);
      const resizing = planResizing(map, sampled.sizeOf);
      if (resizing.splits.length > 0) task.wake(REBALANCE_MS.afterSplit);
      return withTables(map, withHot((resize(map, resizing) ?? map).tables, cooled, false));
    });
  });
  task.wake(REBALANCE_MS.resize);
}

/** The planner may have split ranges for moves still to come. A merge would undo that, so resizing waits. */
function isResting(map: ClusterMap): boolean {
  return !map.rebalance.paused && rangesOf(map).every(({ next }) => !next);
}
