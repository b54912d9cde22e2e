import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import { sleep } from "../base/clock.js";
import { batched, Serial } from "../base/serial.js";
import type { Parts } from "../forwarding/parts.js";
import { type Finished, finishedCall } from "../protocol/moves.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import { cutOver, type Dropped, forgetFormer, type RangeVersion, versionKey } from "../ring/range-edits.js";
import { driversOf, epochRestMs } from "./driver.js";
import { rangeOfVersion, versionOf } from "./evidence.js";

/**
 * Gets this peer's finished steps into the map. They go by way of the driver, so that the steps of many peers share
 * an epoch. That is only a saving: a peer that cannot reach the driver proposes its own.
 */
export class MoveReporter {
  private readonly caughtUpRanges = new Map<string, RangeVersion>();
  private readonly droppedRanges = new Map<string, Dropped>();
  private readonly task: BackgroundTask;
  private readonly propose: (finished: Finished) => Promise<void>;

  constructor(
    private readonly parts: Parts,
    agreement: Agreement,
  ) {
    const serial = new Serial();
    this.propose = batched(async (steps) => {
      // Queued now, so that the rest comes before the next batch, which gathers meanwhile.
      void serial.run(() => sleep(parts.clock, epochRestMs(parts.maps.current)));
      await agreement.change((map) => withSteps(map, steps));
    }, serial);
    this.task = new BackgroundTask(parts, "record a move in the cluster map", () => this.submit());
    parts.handlers.serve(finishedCall, this.propose);
  }

  get error(): string | undefined {
    return this.task.error;
  }

  caughtUp(range: RangeVersion): void {
    this.caughtUpRanges.set(versionKey(range), versionOf(range));
    this.task.wake();
  }

  dropped(range: RangeVersion): void {
    this.droppedRanges.set(versionKey(range), { ...versionOf(range), peer: this.parts.self });
    this.task.wake();
  }

  hasDropped(range: RangeVersion): boolean {
    return this.droppedRanges.has(versionKey(range));
  }

  private async submit(): Promise<void> {
    const { self, maps, links } = this.parts;
    const map = maps.current;
    for (const [key, range] of this.caughtUpRanges) if (!rangeOfVersion(map, range)) this.caughtUpRanges.delete(key);
    for (const [key, range] of this.droppedRanges) {
      if (!rangeOfVersion(map, range)?.former.includes(self)) this.droppedRanges.delete(key);
    }
    const finished = { caughtUp: [...this.caughtUpRanges.values()], dropped: [...this.droppedRanges.values()] };
    if (finished.caughtUp.length + finished.dropped.length === 0) return;
    const [driver = self] = driversOf(this.parts);
    if (driver === self) await this.propose(finished);
    else await links.ask(driver, finishedCall, finished).catch(() => this.propose(finished));
    // They are forgotten only once this peer's own map shows them.
    this.task.wake(maps.current === map ? 100 : 0);
  }
}

function withSteps(map: ClusterMap, steps: readonly Finished[]): ClusterMap | undefined {
  const dropped = steps.flatMap((step) => step.dropped);
  const caughtUp = steps.flatMap((step) => step.caughtUp);
  const forgotten = forgetFormer(map, dropped);
  return cutOver(forgotten ? { ...forgotten, epoch: map.epoch } : map, caughtUp) ?? forgotten;
}
