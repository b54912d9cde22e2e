import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Session } from "../client/session/session.js";
import { INDEX_PREFIX, leftOutSpan, localPrefix, OUTBOX_PREFIX, outboxSpan } from "../model/key-space.js";
import { recordsCall } from "../protocol/lookups.js";
import { readyIndexesCall } from "../protocol/replica-listings.js";
import type { IndexReport } from "../protocol/status.js";
import type { ReplicationParts } from "../replication/parts.js";
import { type Index, type PeerId, rangeAt, type Table, tableAt } from "../ring/cluster-map.js";
import { findIndex, markBuilt } from "../ring/index-edits.js";
import {
  behind,
  gapsBetween,
  isEmpty,
  overlapOf,
  overlaps,
  remainderOf,
  type Span,
  tableSpan,
} from "../ring/position.js";
import { isQuorum } from "../ring/quorum.js";
import { Backfill } from "./backfill.js";
import { serveCounts } from "./counting.js";
import { recordsHere } from "./deleter-reads.js";
import { Deliverer } from "./deliverer.js";
import { entriesFor, type TakeNotes } from "./entries.js";
import { EntryWrites } from "./entry-writes.js";
import { entriesOf } from "./noted.js";
import { Notes } from "./notes.js";
import { Outbox } from "./outbox.js";
import { StaleEntries } from "./stale-entries.js";
import { Standby } from "./standby.js";

const retryMs = (): number => REPAIR_MS.indexRetry;

/** Keeps this peer's part of every index: entries for new writes, for old items, and their delivery. */
export class Indexer {
  readonly staleEntries: StaleEntries;
  private readonly backfill: Backfill;
  private readonly outbox: Outbox;
  private readonly standby: Standby;
  private readonly notes: Notes;
  private readonly writes: EntryWrites;
  private readonly updating = new Map<number, BackgroundTask>();
  private readonly ready = new Set<number>();
  private readonly cleanUp: BackgroundTask;

  /** From here on every write is indexed, so this must come before the peer takes any. */
  constructor(
    private readonly parts: ReplicationParts,
    private readonly agreement: Agreement,
    private readonly origin: () => Promise<Session>,
  ) {
    this.cleanUp = new BackgroundTask(parts, "free a dropped index", () => this.dropLeftovers(), retryMs);
    this.staleEntries = new StaleEntries(parts.store);
    const notes = new Notes(parts);
    notes.onFirst = (id) => this.updating.get(id)?.wake(REPAIR_MS.indexGather);
    this.notes = notes;
    this.standby = new Standby(parts, notes);
    this.writes = new EntryWrites(parts);
    this.outbox = new Outbox(parts, notes, this.standby, new Deliverer(parts, notes, this.writes, origin));
    this.backfill = new Backfill(parts, (index, note) => entriesOf(index, note).map((entry) => notes.filed(entry)));
    parts.store.derive = (position, before, after, isLeaving) => {
      const table = tableAt(parts.maps.current, position);
      if (!table || table.indexes.length === 0) return undefined;
      const range = rangeAt(table, position);
      const take: TakeNotes | undefined = isLeaving ? undefined : (index, note) => notes.take(range, index, note);
      return entriesFor(table.indexes, { position, before, after, notes: take, isMoving: range.next !== undefined });
    };
  }

  start(): void {
    const { handlers, maps } = this.parts;
    handlers.serve(readyIndexesCall, () => [...this.ready]);
    this.standby.serve();
    this.writes.serve();
    handlers.serve(recordsCall, (lookups) => recordsHere(this.parts, lookups));
    serveCounts(this.parts, this.origin);
    maps.onChange(() => this.follow());
    this.follow();
  }

  isComplete(indexId: number): boolean {
    const found = findIndex(this.parts.maps.current, indexId);
    return found === undefined || this.backfill.isComplete(found.table, indexId);
  }

  /**
   * Makes the entries right for a lost span, of items or of entries, that is about to be served again. A write derives
   * entries from the record before it, and in a lost span that may not be the record that the entries were made for.
   */
  async reindex(span: Span): Promise<void> {
    const { maps } = this.parts;
    await this.addEntries(span, () => true);
    const ids = maps.current.tables.flatMap(({ indexes }) => indexes.map(({ id }) => id));
    const damaged = ids.filter(
      (id) => overlaps(span, outboxSpan(id)) || overlaps(span, { start: localPrefix(id), end: leftOutSpan(id).end }),
    );
    const touched = maps.current.tables
      .filter(({ id }) => overlaps(span, tableSpan(id)))
      .flatMap(({ indexes }) => indexes);
    await this.staleEntries.add([...damaged, ...touched.map(({ id }) => id)], ids);
    if (damaged.length === 0) return;
    for (const id of damaged) this.ready.delete(id);
    await this.backfill.restart(damaged).finally(() => this.follow());
  }

  /** Notes every item of a span for its global indexes, as a newcomer would. */
  renote(span: Span): Promise<void> {
    return this.addEntries(span, ({ global }) => Boolean(global));
  }

  private async addEntries(span: Span, isDue: (index: Index) => boolean): Promise<void> {
    const { maps, store } = this.parts;
    await store.sync();
    for (const table of maps.current.tables) {
      const indexes = table.indexes.filter(isDue);
      for (let left = overlapOf(span, tableSpan(table.id)); indexes.length > 0 && !isEmpty(left); ) {
        left = remainderOf(left, await this.backfill.addEntries(indexes, left), false);
      }
    }
  }

  report(): IndexReport[] {
    const { store, maps } = this.parts;
    return maps.current.tables.flatMap((table) =>
      table.indexes.map(({ id, global }) => ({
        id,
        progress: this.ready.has(id) ? 1 : Math.min(0.99, this.backfill.progress(table, id)),
        entries: global
          ? store.summarize(tableSpan(id)).live
          : store.totals({ start: localPrefix(id), end: leftOutSpan(id).start }).count,
        leftOut: store.totals(leftOutSpan(id)).count,
        backlog: this.outbox.backlog(id),
        lagMs: this.outbox.lagMs(id),
      })),
    );
  }

  private follow(): void {
    for (const { id, built, global, field } of this.parts.maps.current.tables.flatMap(({ indexes }) => indexes)) {
      if (this.updating.has(id) || (built && !global && this.isComplete(id))) continue;
      const work = async (): Promise<void> => {
        const restMs = await this.update(id);
        if (restMs !== undefined || !this.isComplete(id)) return task.wake(restMs ?? REPAIR_MS.indexTick);
        for (const part of [this.notes, this.standby, this.outbox]) part.forget(id);
        this.updating.delete(id);
        this.ready.delete(id);
        this.cleanUp.wake();
      };
      const task: BackgroundTask = new BackgroundTask(this.parts, `update the index on ${field}`, work, retryMs);
      this.updating.set(id, task);
      task.wake();
    }
    this.cleanUp.wake();
  }

  /** Resolves with how long to rest, if the index may have more work: a global one always may, until it is dropped. */
  private async update(id: number): Promise<number | undefined> {
    const found = findIndex(this.parts.maps.current, id);
    if (!found) return undefined;
    const { table, index } = found;
    if (!this.backfill.isComplete(table, id)) await this.backfill.run(table, index);
    // Under steady writes a standby always has notes waiting, so it would never know that its backfill was delivered.
    const isDelivered = !index.global || (await this.outbox.pass(table, index, this.ready.has(id)));
    // Damage may have restarted the backfill meanwhile.
    if (isDelivered && this.isComplete(id)) this.ready.add(id);
    if (!index.built && this.ready.has(id)) await this.announceIfBuilt(table, id);
    if (index.global)
      return isDelivered && this.notes.recentOf(id).size > 0 ? REPAIR_MS.indexGather : REPAIR_MS.indexTick;
    return index.built ? undefined : REPAIR_MS.indexTick;
  }

  /** A member that is away does not hold up a build, as long as every range has a read quorum that is ready. */
  private async announceIfBuilt(table: Table, id: number): Promise<void> {
    const { self, maps, membership, links } = this.parts;
    const alive = maps.current.members
      .map((member) => member.id)
      .filter((peer) => membership.liveness(peer) === "alive");
    if (alive[0] !== self) return;
    const isReady = async (peer: PeerId): Promise<boolean> =>
      peer === self || (await links.ask(peer, readyIndexesCall, undefined)).includes(id);
    const allReady = (await Promise.all(alive.map(isReady))).every(Boolean);
    if (allReady && table.ring.every((range) => isQuorum(range, undefined, alive))) {
      await this.agreement.change((map) => markBuilt(map, [id]));
    }
  }

  /** Drops what dropped indexes left behind. */
  private async dropLeftovers(): Promise<void> {
    const { maps, store } = this.parts;
    const { tables, epoch } = maps.current;
    const ids = [...this.updating.keys(), ...tables.flatMap(({ indexes }) => indexes.map(({ id }) => id))];
    const gaps = gapsBetween(ids, epoch).flatMap((gap) => [behind(INDEX_PREFIX, gap), behind(OUTBOX_PREFIX, gap)]);
    const leftover = gaps.find((span) => store.totals(span).count > 0);
    if (!leftover) return;
    await store.dropSpan(leftover);
    this.cleanUp.wake();
  }
}
