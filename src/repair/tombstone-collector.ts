import { BackgroundTask } from "../base/background-task.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { holdersOf, type PurgeLevel, type Range, rangesOf } from "../ring/cluster-map.js";
import { pagesWithDead } from "./dead-records.js";
import { changeEach, dropIfPurged, rangeOf, scopeOf } from "./pages.js";
import { mayPurge } from "./purge-level.js";

/** Drops this peer's records that the map says are purged. It remembers nothing on disk, so each boot looks again. */
export class TombstoneCollector {
  /** Each range whose purged records have been dropped, with the purge level that this was done at. */
  private collected = new Set<string>();

  constructor(private readonly parts: Pick<Parts, "self" | "clock" | "log" | "maps" | "store">) {}

  start(): void {
    const collectAll = async (): Promise<void> => {
      let failure: unknown;
      // A damaged range must not hold up the rest.
      for (const range of this.due()) {
        await this.collect(range).catch((error: unknown) => {
          failure = error;
        });
      }
      if (failure) throw failure;
    };
    const task = new BackgroundTask(this.parts, "drop purged records", collectAll, () => REPAIR_MS.collectRetry);
    this.parts.maps.onChange(() => task.wake());
    task.wake();
  }

  private due(): Range[] {
    const { maps, self } = this.parts;
    const held = rangesOf(maps.current).filter((range) => range.purged && holdersOf(range).includes(self));
    this.collected = new Set(held.map(levelKey).filter((key) => this.collected.has(key)));
    return held.filter((range) => !this.collected.has(levelKey(range)));
  }

  private async collect(range: Range): Promise<void> {
    const { parts } = this;
    const purged = range.purged as PurgeLevel;
    parts.store.damage.check(range);
    for await (const page of pagesWithDead(parts, range, purged.expiredBy)) {
      const doomed = page.filter(({ record }) => mayPurge(record, purged));
      await changeEach(parts, doomed, () => {
        rangeOf(parts, scopeOf(range));
        return ({ position }) => dropIfPurged(parts, position, purged);
      });
    }
    this.collected.add(levelKey(range));
  }
}

function levelKey({ start, end, purged }: Range): string {
  return JSON.stringify([start, end, purged?.time, purged?.expiredBy]);
}
