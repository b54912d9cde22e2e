import type { Session } from "../client/session/session.js";
import type { Parts } from "../forwarding/parts.js";
import { outboxSpan } from "../model/key-space.js";
import { highestTimeOf, liveUntil } from "../model/record.js";
import { markNotesCall, type NoteMark, notesDeliveredCall } from "../protocol/replica-listings.js";
import { changeEach } from "../repair/pages.js";
import { holdersOf, type Index, type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import { pageOf } from "../storage/paging.js";
import { Delivery, type NotedEntries, type NotedEntry, notedEntryOf } from "./delivery.js";
import type { Standby } from "./standby.js";

const PAGE_NOTES = 1024;

export interface Pass {
  /** Whether no note was left undelivered. */
  readonly isDone: boolean;
  /** How many were left to other deliverers. */
  readonly waiting: number;
}

/** Brings global indexes up to date with this peer's notes. */
export class Outbox {
  /** For each index, a wall time from which on some change may be undelivered. */
  private readonly behindSince = new Map<number, number>();
  private passes = 0;

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "store" | "maps" | "links" | "reach">,
    private readonly standby: Standby,
    private readonly origin: () => Promise<Session>,
  ) {}

  lagMs(indexId: number): number {
    const now = this.parts.clock.now();
    return Math.max(0, Math.ceil(now - (this.behindSince.get(indexId) ?? now)));
  }

  /** Goes through one index's notes. Unless it `standsBy`, it handles those of other deliverers too. */
  async pass(table: Table, index: Index, standsBy: boolean): Promise<Pass> {
    const { self, store } = this.parts;
    const { start, end } = outboxSpan(index.id);
    const pass = ++this.passes;
    let oldestLeft = Number.POSITIVE_INFINITY;
    let waiting = 0;
    for (let from = start; from < end; ) {
      if (store.isTurnSpent) await store.freshTurn();
      const { items, covered } = pageOf(store, { start: from, end }, PAGE_NOTES);
      from = covered.end;
      const notes = items.map((note) => notedEntryOf(table, index, note));
      if (notes.length === 0) break;
      this.behindSince.set(index.id, oldestOf(notes, this.behindSince.get(index.id)));
      const due = notes.filter(({ item, note }) => {
        const deliverer = standsBy ? this.standby.delivererOf(rangeAt(table, item)) : self;
        return deliverer === self || !this.standby.mayWait(index.id, deliverer, note.record);
      });
      waiting += notes.length - due.length;
      const delivered = due.length > 0 ? await this.deliver(table, index, due, pass) : undefined;
      oldestLeft = oldestOf(
        notes.filter((noted) => !delivered?.has(noted)),
        oldestLeft,
      );
    }
    const isDone = oldestLeft === Number.POSITIVE_INFINITY;
    if (isDone) this.behindSince.delete(index.id);
    else this.behindSince.set(index.id, oldestLeft);
    return { isDone, waiting };
  }

  private async deliver(
    table: Table,
    index: Index,
    notes: readonly NotedEntry[],
    pass: number,
  ): Promise<Set<NotedEntry>> {
    const { store, links } = this.parts;
    const session = await this.origin();
    const marks = await this.marksOf(new Set(notes.map(({ item }) => rangeAt(table, item))), index, pass);
    const due: NotedEntries = { gained: [], lost: [] };
    for (const noted of notes) {
      const fetching = store.fetch(noted.item);
      if (fetching) await fetching;
      // If the item has moved away, its new replicas have notes of their own, and this one may be out of date.
      // A lost item must not stop the pass: it gets new notes when it is mended.
      due[liveUntil(noted.note.record) > 0 && store.unguarded.peek(noted.item) ? "gained" : "lost"].push(noted);
    }
    const { gained, lost } = await new Delivery(store, session, table, index, () => this.standby.newNotes()).run(due);
    for (const [peer, mark] of marks) {
      const entriesOf = (handled: readonly NotedEntry[]): string[] =>
        handled.filter(({ item }) => holdersOf(rangeAt(table, item)).includes(peer)).map(({ entry }) => entry);
      // A standby that does not hear of this delivers its notes itself.
      links.ask(peer, notesDeliveredCall, { mark, gained: entriesOf(gained), lost: entriesOf(lost) }).catch(() => {});
    }
    const handled = [...gained, ...lost];
    const written = new Set(gained.map(({ note }) => note));
    await changeEach(
      this.parts,
      handled.map(({ note }) => note),
      () => (note) => {
        const latest = store.latest(note.position);
        if (latest?.equals(note.record)) store.drop(note.position);
        // The item may have lost the term, and another peer have handled that, before this write landed.
        else if (written.has(note) && !(latest && liveUntil(latest) > 0))
          store.addDerived([[note.position, this.standby.newNotes().lost]]);
      },
    );
    return new Set(handled);
  }

  /** The marks of the ranges' other holders. One that is slow to answer is not waited for, and keeps its notes. */
  private async marksOf(ranges: ReadonlySet<Range>, index: Index, pass: number): Promise<[PeerId, NoteMark][]> {
    const { self, maps, links, reach } = this.parts;
    if (!hasFeature(maps.current, STANDBYS)) return [];
    const peers = [...new Set([...ranges].flatMap(holdersOf))].filter((peer) => peer !== self && reach.has(peer));
    const ask = (peer: PeerId): Promise<[PeerId, NoteMark][]> =>
      new Promise((resolve) => {
        const none = (): void => resolve([]);
        const waiter = { reply: (mark: NoteMark) => resolve([[peer, mark]]), fail: none, slow: none };
        links.call(peer, markNotesCall, { deliverer: self, index: index.id, pass }, waiter);
      });
    return (await Promise.all(peers.map(ask))).flat();
  }
}

function oldestOf(notes: readonly NotedEntry[], known = Number.POSITIVE_INFINITY): number {
  return Math.min(known, ...notes.map(({ note }) => highestTimeOf(note.record)));
}
