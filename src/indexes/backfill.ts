import * as v from "valibot";
import { nextTurn, sleep } from "../base/clock.js";
import { invariant } from "../base/errors.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { changeEach } from "../repair/pages.js";
import type { Index, Table } from "../ring/cluster-map.js";
import { findIndex } from "../ring/index-edits.js";
import { type Position, type Span, tableSpan } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import { pack, unpack } from "../transport/call.js";
import { entriesFor, type TakeNotes } from "./entries.js";

const STATE = "backfill";
const stateSchema = v.array(v.tuple([v.number(), v.string()]));
const PAGE_ITEMS = 256;

/** Indexes the items that this peer held before an index existed. `apply` has kept up with the rest since. */
export class Backfill {
  /** For each index, the position below which this peer's entries are on disk. */
  private readonly reached: Map<number, Position>;
  private restarts = 0;

  constructor(
    private readonly parts: Pick<Parts, "clock" | "maps" | "store">,
    private readonly notes: TakeNotes,
  ) {
    const saved = parts.store.readState(STATE);
    this.reached = new Map(saved ? unpack(stateSchema, saved) : []);
  }

  isComplete(table: Table, indexId: number): boolean {
    return this.reached.get(indexId) === tableSpan(table.id).end;
  }

  progress(table: Table, indexId: number): number {
    if (this.isComplete(table, indexId)) return 1;
    const { store } = this.parts;
    const { start, end } = tableSpan(table.id);
    const done = store.totals({ start, end: this.reached.get(indexId) ?? start }).count;
    return done / (store.totals({ start, end }).count + 1);
  }

  /** Durably forgets how far these indexes had come. */
  restart(indexIds: readonly number[]): Promise<void> {
    this.restarts++;
    for (const id of indexIds) this.reached.delete(id);
    return this.save();
  }

  /** Writes the entries of one page of items, and returns the part of the span that it covered. */
  async addEntries(indexes: readonly Index[], span: Span): Promise<Span> {
    // An entry for a stale item does no harm, and a lost span is indexed again before it is served.
    const records = this.parts.store.unguarded;
    const { items, covered } = pageOf(records, span, PAGE_ITEMS);
    await changeEach(this.parts, items, () => ({ position }) => {
      const after = records.latest(position);
      const change = { position, before: undefined, after, notes: this.notes, isMoving: false };
      records.addDerived(entriesFor(indexes, change));
    });
    return covered;
  }

  /** Returns early if the index is dropped. */
  async run(table: Table, index: Index): Promise<void> {
    const { store, clock } = this.parts;
    const { start, end } = tableSpan(table.id);
    // A write that was applied before this peer knew of the index shows in a scan only once it is synced.
    await store.sync();
    for (let savedAt = clock.elapsed(); !this.isComplete(table, index.id) && this.exists(index.id); ) {
      if (store.isTurnSpent) await store.freshTurn();
      const began = clock.elapsed();
      const { restarts } = this;
      const covered = await this.addEntries([index], { start: this.reached.get(index.id) ?? start, end });
      if (restarts !== this.restarts) continue;
      invariant(covered.end > (this.reached.get(index.id) ?? start), "each page of a backfill to advance");
      this.reached.set(index.id, covered.end);
      if (covered.end >= end || clock.elapsed() - savedAt >= REPAIR_MS.saveBackfill) {
        savedAt = clock.elapsed();
        await this.save();
      }
      const restMs = store.spareTime.isBusy() ? store.spareTime.report("index", began) : 0;
      await (restMs < 1 ? nextTurn(clock) : sleep(clock, restMs));
    }
  }

  private save(): Promise<void> {
    const { store } = this.parts;
    return store.writeState(STATE, Buffer.from(pack([...this.reached].filter(([id]) => this.exists(id)))));
  }

  private exists(indexId: number): boolean {
    return findIndex(this.parts.maps.current, indexId) !== undefined;
  }
}
