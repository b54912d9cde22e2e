import type { Parts } from "../forwarding/parts.js";
import { bundleSpan, OUTBOX_PREFIX, outboxSpan } from "../model/key-space.js";
import { highestTimeOf } from "../model/record.js";
import { changeEach } from "../repair/pages.js";
import { type Index, type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import { isEmpty, remainderOf } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import { fileOldBundles } from "./bundles.js";
import type { Deliverer } from "./deliverer.js";
import { itemOf } from "./noted.js";
import type { Notes } from "./notes.js";
import type { RecentNote } from "./recent-notes.js";
import type { Standby } from "./standby.js";

const PAGE = { notes: 4096, bytes: 512 * 1024 };

export interface Pass {
  /** Whether some note could not be delivered. */
  readonly hasFailed: boolean;
  /** How many were left to other deliverers. */
  readonly waiting: number;
}

/** Goes through this peer's notes, and drops those that it has had delivered. */
export class Outbox {
  /** For each index, the wall time of the oldest filed note that may be undelivered. */
  private readonly filedSince = new Map<number, number>();
  /** The indexes that have no bundles from earlier runs. */
  private readonly recovered = new Set<number>();
  private passes = 0;

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "store">,
    private readonly notes: Notes,
    private readonly standby: Standby,
    private readonly deliverer: Deliverer,
  ) {}

  lagMs(index: number): number {
    const now = this.parts.clock.now();
    const [oldest] = this.notes.recent.get(index)?.byEntry.values() ?? [];
    return Math.max(0, Math.ceil(now - Math.min(this.filedSince.get(index) ?? now, oldest?.bundle.madeAt ?? now)));
  }

  /** A bundle from an earlier run counts as one note until it is filed. */
  backlog(index: number): number {
    const { store } = this.parts;
    const bundles = this.recovered.has(index) ? 0 : store.totals(bundleSpan(index)).count;
    return bundles + store.totals(outboxSpan(index)).count + (this.notes.recent.get(index)?.byEntry.size ?? 0);
  }

  forget(index: number): void {
    this.filedSince.delete(index);
    this.recovered.delete(index);
  }

  /** Goes through one index's notes. Unless it `standsBy`, it handles the recent notes of other deliverers too. */
  async pass(table: Table, index: Index, standsBy: boolean): Promise<Pass> {
    const { store } = this.parts;
    if (!this.recovered.has(index.id)) await fileOldBundles(this.parts, this.notes, index.id);
    this.recovered.add(index.id);
    let recent = await this.passRecent(table, index, standsBy);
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
      const { gained, lost } = await this.deliverer.deliver(table, index, this.passes, filed, () => undefined);
      await this.deliverer.checkWritten(index, gained);
      const handled = new Set([...gained, ...lost]);
      await changeEach(this.parts, [...handled], () => ({ position, record }) => {
        if (store.latest(position)?.equals(record)) store.drop(position);
      });
      oldestLeft = oldestOf(
        filed.filter((note) => !handled.has(note)),
        oldestLeft,
      );
      // Recent notes that waited for a long backlog would overflow and add to it.
      if (!isEmpty(left) && !recent.hasFailed) recent = await this.passRecent(table, index, standsBy);
    }
    if (oldestLeft === Number.POSITIVE_INFINITY) this.filedSince.delete(index.id);
    else this.filedSince.set(index.id, oldestLeft);
    return { hasFailed: recent.hasFailed || this.filedSince.has(index.id), waiting: recent.waiting };
  }

  private async passRecent(table: Table, index: Index, standsBy: boolean): Promise<Pass> {
    const { self } = this.parts;
    const recent = this.notes.recentOf(index.id);
    const pass = ++this.passes;
    const deliverers = new Map<Range, PeerId>();
    const mayWait = this.standby.patience(index.id);
    const due: RecentNote[] = [];
    for (const note of recent.byEntry.values()) {
      const range = rangeAt(table, note.item);
      if (!deliverers.has(range)) deliverers.set(range, standsBy ? this.standby.delivererOf(range) : self);
      const deliverer = deliverers.get(range) as PeerId;
      if (deliverer === self || !mayWait(deliverer, note)) due.push(note);
    }
    const waiting = recent.byEntry.size - due.length;
    // An item that moves away leaves no note, so one from before its range last changed may be out of date.
    const isGain = (note: RecentNote): boolean | undefined =>
      note.number > recent.outdatedUpTo && rangeAt(table, note.item).generation <= note.bundle.epoch
        ? note.isGain
        : undefined;
    let hasFailed = false;
    for (const page of pagesOf(due)) {
      const { gained, lost } = await this.deliverer.deliver(table, index, pass, page, isGain);
      const overtaken = gained.filter((note) => !recent.drop(note) || !isGain(note));
      for (const note of lost) recent.drop(note);
      await this.deliverer.checkWritten(index, overtaken);
      hasFailed ||= gained.length + lost.length < page.length;
    }
    await recent.dropSpentBundles();
    return { hasFailed, waiting };
  }
}

function* pagesOf(notes: readonly RecentNote[]): Generator<RecentNote[]> {
  for (let start = 0, end = 0; start < notes.length; start = end) {
    const last = Math.min(notes.length, start + PAGE.notes);
    for (let bytes = 0; end < last && bytes < PAGE.bytes; end++) bytes += (notes[end] as RecentNote).entry.length;
    yield notes.slice(start, end);
  }
}

function oldestOf(notes: readonly { readonly madeAt: number }[], known = Number.POSITIVE_INFINITY): number {
  return Math.min(known, ...notes.map(({ madeAt }) => madeAt));
}
