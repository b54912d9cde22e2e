import { RingletError } from "../base/errors.js";
import { readOperation } from "../client/session/dispatch.js";
import { Read, type Reading, Write } from "../client/session/quorum-operations.js";
import type { Session } from "../client/session/session.js";
import type { Parts } from "../forwarding/parts.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import { documentOf, termAtStartOf } from "../model/indexed-values.js";
import { globalPrefix, OUTBOX_PREFIX, outboxSpan } from "../model/key-space.js";
import { encodeOverwrite, highestTimeOf, liveUntil, type StoredItem } from "../model/record.js";
import { changeEach } from "../repair/pages.js";
import type { Index, Table } from "../ring/cluster-map.js";
import { type Position, PREFIX_BYTES, TABLE_ID_BYTES, tablePrefix } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import { documentsIn, indexedBy, NO_VALUE, type Notes } from "./entries.js";

const PAGE_NOTES = 256;
const MAJORITY = { quorum: undefined, sloppy: false };

const mapChanged = (): Promise<never> => Promise.reject(new RingletError("stale-map", "A table was dropped"));

/** A note, the entry of a global index that it is about, and the item that the entry stands for. */
interface NotedEntry {
  readonly note: StoredItem;
  readonly entry: Position;
  readonly term: string;
  readonly item: Position;
}

/**
 * Brings global indexes up to date. Every replica that gains a term writes the entry, even if it is there already.
 * An entry is deleted only `after` a version that was read before a majority was found without the term. So if the
 * term comes later, one of that majority writes a version that the delete does not cover, whoever crashes or leaves.
 */
export class Outbox {
  /** For each index, a wall time from which on some change may be undelivered. */
  private readonly behindSince = new Map<number, number>();
  private noted = 0;

  constructor(
    private readonly parts: Pick<Parts, "clock" | "store">,
    private readonly origin: () => Promise<Session>,
  ) {}

  /** No two are alike, so a note that was renewed while it was being handled is not dropped. */
  newNotes(): Notes {
    const stamp = { time: Math.max(0, Math.floor(this.parts.clock.now())), origin: ++this.noted };
    return { gained: encodeOverwrite(stamp, NO_VALUE), lost: encodeOverwrite(stamp, TOMBSTONE) };
  }

  lagMs(indexId: number): number {
    const now = this.parts.clock.now();
    return Math.max(0, Math.ceil(now - (this.behindSince.get(indexId) ?? now)));
  }

  /** Goes through one index's notes. Resolves with whether all of them were delivered. */
  async pass(table: Table, index: Index): Promise<boolean> {
    const { store } = this.parts;
    const { start, end } = outboxSpan(index.id);
    let oldestFailed = Number.POSITIVE_INFINITY;
    for (let from = start; from < end; ) {
      if (store.isTurnSpent) await store.freshTurn();
      const { items: notes, covered } = pageOf(store, { start: from, end }, PAGE_NOTES);
      from = covered.end;
      if (notes.length === 0) break;
      this.behindSince.set(index.id, oldestOf(notes, this.behindSince.get(index.id)));
      const delivered = await this.deliver(table, index, notes);
      await changeEach(this.parts, [...delivered], () => ({ position, record }) => {
        if (store.latest(position)?.equals(record)) store.drop(position);
      });
      const failed = notes.filter((note) => !delivered.has(note));
      oldestFailed = oldestOf(failed, oldestFailed);
    }
    const isDone = oldestFailed === Number.POSITIVE_INFINITY;
    if (isDone) this.behindSince.delete(index.id);
    else this.behindSince.set(index.id, oldestFailed);
    return isDone;
  }

  private async deliver(table: Table, index: Index, notes: readonly StoredItem[]): Promise<Set<StoredItem>> {
    const session = await this.origin();
    const delivered = new Set<StoredItem>();
    const write = async ({ note, entry }: NotedEntry, content: Content, after?: string): Promise<void> => {
      await new Write(session, entry, { ...MAJORITY, content, ttlMs: 0, after }).run(mapChanged);
      delivered.add(note);
    };
    const { store } = this.parts;
    const gains: NotedEntry[] = [];
    const losses: NotedEntry[] = [];
    for (const noted of notes.map((note) => notedEntryOf(table, index, note))) {
      const fetching = store.fetch(noted.item);
      if (fetching) await fetching;
      // If the item has moved away, its new replicas have notes of their own, and this one may be out of date.
      // A lost item must not stop the pass: it gets new notes when it is mended.
      if (liveUntil(noted.note.record) > 0 && store.unguarded.peek(noted.item)) gains.push(noted);
      else losses.push(noted);
    }
    const gained = Promise.allSettled(gains.map((noted) => write(noted, NO_VALUE)));

    const readEntry = ({ entry }: NotedEntry): Promise<Reading> =>
      new Read(session, entry, MAJORITY, (reading) => reading).run(mapChanged);
    const entries = await Promise.allSettled(losses.map(readEntry));
    // Items are read after their entries, so a delete cannot cover a newer entry. An item's notes share a read.
    const termsOf = new Map<Position, Promise<ReadonlySet<string>>>();
    const present = ({ contents }: Reading): ReadonlySet<string> => indexedBy(index, contents.map(documentOf)).terms;
    const bridges = new Map<Position, Promise<unknown>>();
    const remove = async (noted: NotedEntry, at: number): Promise<void> => {
      const { item, term } = noted;
      const entry = entries[at];
      if (entry?.status !== "fulfilled") return;
      if (entry.value.contents.length === 0) return void delivered.add(noted.note);
      const read = termsOf.get(item) ?? readOperation(session, table, item, MAJORITY, present).run(mapChanged);
      termsOf.set(item, read);
      const terms = await read;
      if (terms.has(term)) return void delivered.add(noted.note);
      for (const next of index.global === "ordered" ? neighboursOf(term, terms) : []) {
        const bridge = globalPrefix(index, next) + next + item.slice(TABLE_ID_BYTES);
        if (!bridges.has(bridge))
          bridges.set(bridge, this.writeBridge(session, index, { entry: bridge, term: next, item }));
        await bridges.get(bridge);
      }
      await write(noted, TOMBSTONE, entry.value.version);
    };
    await Promise.allSettled([gained, ...losses.map(remove)]);
    return delivered;
  }

  /**
   * Writes the entry of a term that an item has now, before that of an earlier term is deleted. Otherwise a search
   * between bounds would find no entry at all for an item that was within them all along.
   */
  private async writeBridge(
    session: Session,
    index: Index,
    { entry, term, item }: Omit<NotedEntry, "note">,
  ): Promise<void> {
    const { store } = this.parts;
    const fetching = store.fetch(item, 0, true);
    if (fetching) await fetching;
    // The item may lose the term before this write lands, leaving a stale entry. A copy here with the term would note
    // that loss itself. Without one, the note is written now.
    if (!indexedBy(index, documentsIn(store.latest(item))).terms.has(term)) {
      store.addDerived([[OUTBOX_PREFIX + entry, this.newNotes().lost]]);
      await store.sync();
    }
    await new Write(session, entry, { ...MAJORITY, content: NO_VALUE, ttlMs: 0, after: undefined }).run(mapChanged);
  }
}

/** The nearest term on each side. Bounds that hold `term` and any other of these hold one of those two. */
function neighboursOf(term: string, terms: ReadonlySet<string>): string[] {
  let below: string | undefined;
  let above: string | undefined;
  for (const other of terms) {
    if (other < term && (below === undefined || other > below)) below = other;
    if (other > term && (above === undefined || other < above)) above = other;
  }
  return [below, above].filter((neighbour) => neighbour !== undefined);
}

function oldestOf(notes: readonly StoredItem[], known = Number.POSITIVE_INFINITY): number {
  return Math.min(known, ...notes.map(({ record }) => highestTimeOf(record)));
}

function notedEntryOf(table: Table, index: Index, note: StoredItem): NotedEntry {
  const entry = note.position.slice(OUTBOX_PREFIX.length);
  const term = termAtStartOf(entry.slice(PREFIX_BYTES), index.type);
  return { note, entry, term, item: tablePrefix(table.id) + entry.slice(PREFIX_BYTES + term.length) };
}
