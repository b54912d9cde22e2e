import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { bundleSpan, OUTBOX_PREFIX, outboxSpan } from "../model/key-space.js";
import { highestTimeOf } from "../model/record.js";
import { changeEach } from "../repair/pages.js";
import type { Index, Table } from "../ring/cluster-map.js";
import { isEmpty, remainderOf } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import { fileOldBundles } from "./bundles.js";
import type { Deliverer } from "./deliverer.js";
import type { Bundle } from "./note-queue.js";
import { itemOf } from "./noted.js";
import type { Notes } from "./notes.js";
import type { Standby } from "./standby.js";

/** Goes through this peer's notes, and drops those that it has had delivered. */
export class Outbox {
  /** For each index, the wall time of the oldest filed note that may be undelivered. */
  private readonly filedSince = new Map<number, number>();
  /** The indexes that have no bundles from earlier runs. */
  private readonly recovered = new Set<number>();

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "store">,
    private readonly notes: Notes,
    private readonly standby: Standby,
    private readonly deliverer: Deliverer,
  ) {}

  lagMs(index: number): number {
    const now = this.parts.clock.now();
    const since = Math.min(this.filedSince.get(index) ?? now, this.notes.recent.get(index)?.since ?? now);
    return Math.max(0, Math.ceil(now - since));
  }

  /** A bundle from an earlier run counts as one note until it is filed. */
  backlog(index: number): number {
    const { store } = this.parts;
    const bundles = this.recovered.has(index) ? 0 : store.totals(bundleSpan(index)).count;
    return bundles + store.totals(outboxSpan(index)).count + (this.notes.recent.get(index)?.size ?? 0);
  }

  forget(index: number): void {
    this.filedSince.delete(index);
    this.recovered.delete(index);
  }

  /**
   * Goes through one index's notes, and resolves with `false` if some could not be delivered. Unless it `standsBy`, it
   * handles every recent note, those of other deliverers too.
   */
  async pass(table: Table, index: Index, standsBy: boolean): Promise<boolean> {
    const { store } = this.parts;
    if (!this.recovered.has(index.id)) await fileOldBundles(this.parts, this.notes, index);
    this.recovered.add(index.id);
    let isWell = await this.passRecent(index, standsBy);
    let oldestLeft = Number.POSITIVE_INFINITY;
    for (let left = outboxSpan(index.id); !isEmpty(left); ) {
      if (store.isTurnSpent) await store.freshTurn();
      const { items, covered } = pageOf(store, left);
      left = remainderOf(left, covered, false);
      if (items.length === 0) break;
      const filed = items.map(({ position, record }) => {
        const entry = position.slice(OUTBOX_PREFIX.length);
        return { position, record, entry, item: itemOf(table, index, entry), madeAt: highestTimeOf(record) };
      });
      this.filedSince.set(index.id, oldestOf(filed, this.filedSince.get(index.id)));
      const handled = new Set(await this.deliverer.deliverFiled(table, index, filed));
      await changeEach(this.parts, [...handled], () => ({ position, record }) => {
        if (store.latest(position)?.equals(record)) store.drop(position);
      });
      oldestLeft = oldestOf(
        filed.filter((note) => !handled.has(note)),
        oldestLeft,
      );
      // Recent notes that waited for a long backlog would overflow and add to it.
      if (!isEmpty(left) && isWell) isWell = await this.passRecent(index, standsBy);
    }
    if (oldestLeft === Number.POSITIVE_INFINITY) this.filedSince.delete(index.id);
    else this.filedSince.set(index.id, oldestLeft);
    return isWell && !this.filedSince.has(index.id);
  }

  private async passRecent(index: Index, standsBy: boolean): Promise<boolean> {
    const { self, clock } = this.parts;
    const recent = this.notes.recentOf(index.id);
    const { shown } = recent;
    let isWell = true;
    for (const [deliverer, queue] of [...recent.queues]) {
      const role = deliverer !== self ? "standby" : standsBy ? "deliverer" : "hurried";
      const mayWait = (bundle: Bundle): boolean =>
        deliverer === self
          ? clock.elapsed() - bundle.born < REPAIR_MS.indexRipe
          : this.standby.mayWait(index.id, deliverer, bundle);
      for (let isWhole = true; isWhole; ) {
        const page = queue.page((bundle) => bundle.number <= shown && !(standsBy && mayWait(bundle)));
        if (page.length === 0) break;
        const { done, hasFailed } = await this.deliverer.deliverRecent(index, page, role);
        for (const { share, at } of page.slice(0, done)) queue.drop(share, at);
        isWell &&= !hasFailed;
        isWhole = done === page.length;
      }
    }
    await recent.dropSpentBundles();
    return isWell;
  }
}

function oldestOf(notes: readonly { readonly madeAt: number }[], known = Number.POSITIVE_INFINITY): number {
  return Math.min(known, ...notes.map(({ madeAt }) => madeAt));
}
