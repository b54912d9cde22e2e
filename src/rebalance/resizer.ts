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
import { type LoadSample, type SampleNeeds, sampleLoad } from "./load-sample.js";

/** On the driver, fits the ranges to what they hold and to the requests that they take. */
export class Resizer {
  private readonly task: BackgroundTask;
  /** When each hot range, by its start, last had requests. A new driver starts the count again. */
  private warmAt = new Map<Position, number>();

  constructor(
    private readonly parts: SampleNeeds & Pick<Parts, "clock" | "log">,
    private readonly agreement: Agreement,
    private readonly driver: Driver,
  ) {
    this.task = new BackgroundTask(parts, "split or merge ranges", () => this.look());
  }

  start(): void {
    this.task.wake(REBALANCE_MS.resize);
  }

  private async look(): Promise<void> {
    const { parts, agreement } = this;
    this.task.wake(REBALANCE_MS.resize);
    if (driversOf(parts)[0] !== parts.self) return this.warmAt.clear();
    if (!isResting(parts.maps.current)) return;
    const sampled = await sampleLoad(parts, { sizes: true });
    const cooled = this.cooled(parts.maps.current, sampled);
    await agreement.changeIfDue((map) => {
      if (!isResting(map)) return undefined;
      const byLoad = this.driver.planByLoad(map, sampled);
      if (byLoad && !this.driver.holdOn(map, byLoad)) return beginPlan(map, byLoad);
      const resizing = planResizing(map, sampled.sizeOf);
      if (resizing.splits.length > 0) this.task.wake(REBALANCE_MS.afterSplit);
      return withTables(map, withHot((resize(map, resizing) ?? map).tables, cooled, false));
    });
  }

  private cooled(map: ClusterMap, { hits, isComplete }: LoadSample): Position[] {
    const now = this.parts.clock.elapsed();
    const hot = rangesOf(map).filter((range) => range.hot);
    const warm = new Set(hot.length > 0 && isComplete ? warmRanges(map, hits) : hot);
    this.warmAt = new Map(
      hot.map((range) => [range.start, warm.has(range) ? now : (this.warmAt.get(range.start) ?? now)]),
    );
    return [...this.warmAt].filter(([, since]) => now - since >= REBALANCE_MS.cooling).map(([start]) => start);
  }
}

/** The planner may have split ranges for moves still to come. A merge would undo that, so resizing waits. */
function isResting(map: ClusterMap): boolean {
  return !map.rebalance.paused && rangesOf(map).every(({ next }) => !next);
}
