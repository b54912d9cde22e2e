import { sleep } from "../base/clock.js";
import { messageOf } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import { holdersOf, type PurgeLevel, type Range, rangesOf } from "../ring/cluster-map.js";
import { pagesWithDead } from "./dead-records.js";
import { changeEach, dropIfPurged, rangeOf } from "./pages.js";
import { mayPurge } from "./purge-level.js";

const RETRY_MS = 1000;

/** Drops this peer's records that the map says are purged. It remembers nothing on disk, so each boot looks again. */
export class TombstoneCollector {
  /** Each range that has been swept, with the level. */
  private swept = new Set<string>();
  private isRunning = false;

  constructor(private readonly parts: Parts) {}

  start(): void {
    this.parts.maps.onChange(() => void this.run());
    void this.run();
  }

  private async run(): Promise<void> {
    if (this.isRunning) return;
    this.isRunning = true;
    for (let due = this.due(); due.length > 0; due = this.due()) {
      try {
        for (const range of due) await this.sweep(range);
      } catch (error) {
        this.parts.log.debug({}, `Could not drop purged records yet: ${messageOf(error)}`);
        await sleep(this.parts.clock, RETRY_MS);
      }
    }
    this.isRunning = false;
  }

  private due(): Range[] {
    const { maps, self } = this.parts;
    const held = rangesOf(maps.current).filter((range) => range.purged && holdersOf(range).includes(self));
    this.swept = new Set(held.map(sweepKey).filter((key) => this.swept.has(key)));
    return held.filter((range) => !this.swept.has(sweepKey(range)));
  }

  private async sweep(range: Range): Promise<void> {
    const { parts } = this;
    const purged = range.purged as PurgeLevel;
    for await (const page of pagesWithDead(parts, range, purged.expiredBy)) {
      const doomed = page.filter(({ record }) => mayPurge(record, purged));
      await changeEach(parts, doomed, () => {
        rangeOf(parts, { span: range, generation: range.generation });
        return ({ position }) => dropIfPurged(parts, position, purged);
      });
    }
    this.swept.add(sweepKey(range));
  }
}

function sweepKey({ start, end, purged }: Range): string {
  return JSON.stringify([start, end, purged?.time, purged?.expiredBy]);
}
