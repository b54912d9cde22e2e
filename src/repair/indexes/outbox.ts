import { RingletError } from "../../base/errors.js";
import { Read, type Reading, Write } from "../../client/quorum-operations.js";
import { readOperation } from "../../client/reads.js";
import type { Session } from "../../client/session.js";
import type { RoundParts } from "../../forwarding/write-round.js";
import { holdersOf, type Index, rangeAt, type Table } from "../../ring/cluster-map.js";
import { behind, type Position, PREFIX_BYTES, type Span, tablePrefix, tableSpan } from "../../ring/position.js";
import { type Content, TOMBSTONE } from "../../storage/content.js";
import { documentsIn, indexedBy, NO_VALUE, OUTBOX_PREFIX } from "../../storage/index-entries.js";
import { pageOf } from "../../storage/paging.js";
import { encodePlain, highestTimeOf, type RecordBytes } from "../../storage/record.js";
import type { StoredItem } from "../../storage/store.js";
import { documentOf, termAtStartOf } from "../../storage/terms.js";
import { STALLED } from "../../transport/links.js";
import { changeEach } from "../pages.js";

const PAGE_ITEMS = 256;
/** Every replica notes a change. The first delivers it, and the others check this much later that it did. */
const CHECK_AFTER_MS = 2000;
const MAJORITY = { quorum: undefined, sloppy: false };

export function outboxSpan(indexId: number): Span {
  return behind(OUTBOX_PREFIX, tableSpan(indexId));
}

const mapChanged = (): Promise<never> => Promise.reject(new RingletError("stale-map", "A table was dropped"));

/** One entry of a global index, and the item that it stands for. */
interface Subject {
  readonly session: Session;
  readonly table: Table;
  readonly index: Index;
  readonly term: string;
  readonly entry: Position;
  readonly item: Position;
}

/**
 * Brings global indexes up to date. A note says only "look at this entry again", so notes need no order, and one
 * that is handled twice or late does no harm. A note is dropped once the entry is right on a write quorum.
 */
export class Outbox {
  /** For each index, the wall time of the oldest note that this peer has yet to deliver. */
  private readonly oldest = new Map<number, number>();
  private notes = 0;

  constructor(
    private readonly parts: RoundParts,
    private readonly origin: () => Promise<Session>,
  ) {}

  /** No two are alike, so a note that was renewed while it was being handled is not dropped. */
  newNote(): RecordBytes {
    return encodePlain({ time: Math.max(0, Math.floor(this.parts.clock.now())), origin: ++this.notes }, NO_VALUE);
  }

  lagMs(indexId: number): number {
    const now = this.parts.clock.now();
    return Math.max(0, now - (this.oldest.get(indexId) ?? now));
  }

  /** Goes through one index's notes. Resolves with whether all that were this peer's to deliver have been. */
  async pass(table: Table, index: Index): Promise<boolean> {
    const { store } = this.parts;
    const { start, end } = outboxSpan(index.id);
    let oldestFailed = Number.POSITIVE_INFINITY;
    const age = (time: number): void =>
      void this.oldest.set(index.id, Math.min(time, this.oldest.get(index.id) ?? time));
    for (let from = start; from < end; ) {
      const { items, covered } = pageOf(store, { start: from, end }, PAGE_ITEMS);
      from = covered.end;
      if (items.length === 0) break;
      const session = await this.origin();
      const handle = (note: StoredItem): Promise<StoredItem[]> => {
        const time = highestTimeOf(note.record);
        const subject = subjectOf(session, table, index, note.position);
        const isFirst = this.isFirstHolder(subject);
        if (!isFirst && Math.abs(this.parts.clock.now() - time) < CHECK_AFTER_MS) return Promise.resolve([]);
        if (isFirst) age(time);
        return this.deliver(subject, isFirst).then(
          () => [note],
          () => {
            oldestFailed = Math.min(oldestFailed, time);
            return [];
          },
        );
      };
      const handled = (await Promise.all(items.map(handle))).flat();
      await changeEach(this.parts, handled, () => ({ position, record }) => {
        if (store.latest(position)?.equals(record)) store.drop(position);
      });
    }
    this.oldest.delete(index.id);
    if (Number.isFinite(oldestFailed)) age(oldestFailed);
    return !Number.isFinite(oldestFailed);
  }

  private isFirstHolder({ table, item }: Subject): boolean {
    const { self, reach } = this.parts;
    return holdersOf(rangeAt(table, item)).find((peer) => peer === self || reach.readiness(peer) < STALLED) === self;
  }

  private async deliver(subject: Subject, isFirst: boolean): Promise<void> {
    const { index, term, item } = subject;
    // If this copy is behind, the write that it lacks will leave a new note when it arrives.
    const isWanted = indexedBy(index, documentsIn(this.parts.store.peek(item))).terms.has(term);
    if (isWanted && isFirst) return write(subject, NO_VALUE, undefined);
    const { contents, version } = await readEntry(subject);
    if (isWanted) return contents.length > 0 ? undefined : write(subject, NO_VALUE, undefined);
    if (contents.length === 0 || (await hasTerm(subject))) return;
    // Only what was seen before the item was read is deleted, so an entry added for a later write survives.
    await write(subject, TOMBSTONE, version);
    // Another replica may have found the entry there, for a later write, just before it was deleted.
    if (await hasTerm(subject)) await write(subject, NO_VALUE, undefined);
  }
}

function subjectOf(session: Session, table: Table, index: Index, note: Position): Subject {
  const entry = note.slice(OUTBOX_PREFIX.length);
  const term = termAtStartOf(entry.slice(PREFIX_BYTES), index.type);
  return { session, table, index, term, entry, item: tablePrefix(table.id) + entry.slice(PREFIX_BYTES + term.length) };
}

function readEntry({ session, entry }: Subject): Promise<Reading> {
  return new Read(session, entry, MAJORITY, (reading) => reading).run(mapChanged);
}

async function write({ session, entry }: Subject, content: Content, after: string | undefined): Promise<void> {
  await new Write(session, entry, { ...MAJORITY, content, ttlMs: 0, after }).run(mapChanged);
}

function hasTerm({ session, table, index, term, item }: Subject): Promise<boolean> {
  const matches = ({ contents }: Reading): boolean => indexedBy(index, contents.map(documentOf)).terms.has(term);
  return readOperation(session, table, item, MAJORITY, matches).run(mapChanged);
}
