import { BackgroundTask } from "../../base/background-task.js";
import { REPLICATION_MS } from "../../base/timings.js";
import type { Parts } from "../../forwarding/parts.js";
import { LAST_DATE_MS } from "../../model/content.js";
import { hasExpired } from "../../model/record.js";
import { hasWork, heldUntil } from "../../model/strong-format.js";
import { logsOf } from "../../ring/change-logs.js";
import type { Range } from "../../ring/cluster-map.js";
import { isEmpty, type Position, remainderOf, type Span, tableIdOf } from "../../ring/position.js";
import { versionKey } from "../../ring/range-edits.js";
import { pageOf } from "../../storage/paging.js";
import type { Owner } from "./owner.js";

/**
 * A write drops the lapsed receipts of its record. An item that is never written again would keep the values that its
 * last patches returned for ever, removed fields and all. So each range's first replica goes through it, a page at a
 * time, and has such records written anew. It keeps no note that a crash or a move could lose.
 *
 * In a table with a log it does the same for items whose expiry is older than the log, which makes that expiry work.
 */
export class ReceiptSweep {
  /** The ranges in which a pass found no such value, with their size then. They rest until that changes, or for a day. */
  private clean = new Set<string>();
  private cleanSince = 0;
  private isOutdated = false;
  private pass: AsyncGenerator<void> | undefined = undefined;

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "log" | "maps" | "store">,
    private readonly owner: Owner,
  ) {}

  start(): void {
    const step = async (): Promise<void> => {
      if (this.isOutdated) this.pass = undefined;
      this.isOutdated = false;
      this.pass ??= this.sweepAll();
      const { done } = await this.pass.next();
      if (done) this.pass = undefined;
      task.wake(done ? REPLICATION_MS.sweepRest : REPLICATION_MS.sweepPage);
    };
    const task = new BackgroundTask(this.parts, "drop lapsed receipts", step, () => REPLICATION_MS.sweepRest);
    task.wake(REPLICATION_MS.sweepRest);
    this.parts.maps.onChange((map, { epoch }) => {
      if (!logsOf(map).some(({ id }) => id > epoch)) return;
      // A pass under way has the ranges of before.
      this.isOutdated = true;
      task.wake();
    });
  }

  /** Pauses after each page that is not its range's last. */
  private async *sweepAll(): AsyncGenerator<void> {
    const { maps, self, store, clock } = this.parts;
    if (clock.elapsed() - this.cleanSince > REPLICATION_MS.sweepAgain) {
      this.clean.clear();
      this.cleanSince = clock.elapsed();
    }
    const ranges = maps.current.tables.flatMap(({ options, ring }): readonly Range[] => (options.strong ? ring : []));
    const clean = new Set<string>();
    for (const range of ranges.filter(({ replicas }) => replicas[0] === self)) {
      await store.counted;
      await store.freshTurn();
      if (store.damage.touches(range)) continue;
      const name = `${versionKey(range)} ${store.totals(range).bytes}`;
      if (this.clean.has(name) || (yield* this.sweep(range))) clean.add(name);
    }
    this.clean = clean;
  }

  /** Gives whether no record held an earlier value. */
  private async *sweep(range: Range): AsyncGenerator<void, boolean> {
    const { store, clock } = this.parts;
    const hasLog = logsOf(this.parts.maps.current).some(({ table }) => table.id === tableIdOf(range.start));
    let isClean = true;
    for (let left: Span = range; ; ) {
      if (store.isTurnSpent) await store.freshTurn();
      const { items, covered } = pageOf(store, left);
      const holding = items.filter(({ record }) => Number.isFinite(heldUntil(record)));
      const lapsed = holding.filter(({ record }) => heldUntil(record) <= clock.now());
      const unnoted = hasLog ? items.filter(({ record }) => !hasWork(record) && hasExpired(record, LAST_DATE_MS)) : [];
      isClean &&= holding.length + unnoted.length === 0;
      await Promise.allSettled([...lapsed, ...unnoted].map(({ position }) => this.rewrite(position)));
      left = remainderOf(left, covered, false);
      if (isEmpty(left)) return isClean;
      yield;
    }
  }

  private rewrite(position: Position): Promise<unknown> {
    return new Promise((reply, fail) =>
      this.owner.submit(position, { change: undefined, rewrites: true, caller: { reply, fail } }),
    );
  }
}
