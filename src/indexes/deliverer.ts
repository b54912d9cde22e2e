import type { Session } from "../client/session/session.js";
import { markNotesCall, type NoteMark, notesDeliveredCall } from "../protocol/notes.js";
import { holdersOf, type Index, type PeerId, type Range, rangeAt, type Table } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import type { Position } from "../ring/position.js";
import { type ByKind, Delivery } from "./delivery.js";
import { termsIn } from "./entries.js";
import type { EntryWrites } from "./entry-writes.js";
import { type Noted, termIn } from "./noted.js";
import type { Notes } from "./notes.js";
import type { LookupParts } from "./replica-lookups.js";
import type { Standby } from "./standby.js";

/** Has a page of notes handled, and tells the standbys. */
export class Deliverer {
  constructor(
    private readonly parts: LookupParts,
    private readonly notes: Notes,
    private readonly standby: Standby,
    private readonly writes: EntryWrites,
    private readonly origin: () => Promise<Session>,
  ) {}

  /** Resolves with the notes that were handled. Where `isGain` does not know, this peer's copy of the item decides. */
  async deliver<Note extends Noted>(
    table: Table,
    index: Index,
    pass: number,
    page: readonly Note[],
    isGain: (note: Note) => boolean | undefined,
  ): Promise<ByKind<Note>> {
    const { parts } = this;
    const { self, links } = parts;
    const session = await this.origin();
    const ranges = [...new Set(page.map(({ item }) => rangeAt(table, item)))];
    const own = ranges.filter((range) => this.standby.delivererOf(range) === self);
    const marks = await this.marksOf(own, index, pass);
    const due: ByKind<Note> = { gained: [], lost: [] };
    const unsure: Note[] = [];
    for (const note of page) {
      const kind = isGain(note);
      (kind === undefined ? unsure : kind ? due.gained : due.lost).push(note);
    }
    const { gained, lost } = await this.sortByCopy(index, unsure);
    const delivery = new Delivery({ parts, session, notes: this.notes, writes: this.writes }, table, index);
    const handled = await delivery.run({ gained: due.gained.concat(gained), lost: due.lost.concat(lost) });
    for (const [peer, mark] of marks) {
      const shared = new Set(own.filter((range) => holdersOf(range).includes(peer)));
      const entriesOf = (notes: readonly Note[]): Position[] =>
        (shared.size === ranges.length ? notes : notes.filter(({ item }) => shared.has(rangeAt(table, item)))).map(
          ({ entry }) => entry,
        );
      const delivered = { index: index.id, mark, gained: entriesOf(handled.gained), lost: entriesOf(handled.lost) };
      // A standby that does not hear of this delivers its notes itself.
      links.ask(peer, notesDeliveredCall, delivered).catch(() => {});
    }
    return handled;
  }

  /** An item may have lost the term, and another peer have handled that, before the write of its entry landed. */
  async checkWritten(index: Index, written: readonly Noted[]): Promise<void> {
    const { lost } = await this.sortByCopy(index, written);
    await this.notes.file(lost.map(({ entry }) => entry));
  }

  /** By whether this peer's synced copy has the term. Any later change of that brings a note of its own. */
  private async sortByCopy<Note extends Noted>(index: Index, notes: readonly Note[]): Promise<ByKind<Note>> {
    const { store } = this.parts;
    const sorted: ByKind<Note> = { gained: [], lost: [] };
    const terms = new Map<Position, ReadonlySet<string>>();
    for (const note of notes) {
      const { item, entry } = note;
      if (!terms.has(item)) {
        const fetching = store.fetch(item);
        if (fetching) await fetching;
        // If the item has moved away, its new replicas have notes of their own.
        // A lost item must not stop the pass: it gets new notes when it is mended.
        terms.set(item, termsIn(index, store.unguarded.peek(item)));
      }
      sorted[terms.get(item)?.has(termIn(index, entry)) ? "gained" : "lost"].push(note);
    }
    return sorted;
  }

  /** The marks of the ranges' other holders. One that is slow to answer is not waited for, and keeps its notes. */
  private async marksOf(ranges: readonly Range[], index: Index, pass: number): Promise<[PeerId, NoteMark][]> {
    const { self, maps, links, reach } = this.parts;
    if (!hasFeature(maps.current, STANDBYS)) return [];
    const peers = [...new Set(ranges.flatMap(holdersOf))].filter((peer) => peer !== self && reach.has(peer));
    const ask = (peer: PeerId): Promise<[PeerId, NoteMark][]> =>
      new Promise((resolve) => {
        const none = (): void => resolve([]);
        const waiter = { reply: (mark: NoteMark) => resolve([[peer, mark]]), fail: none, slow: none };
        links.call(peer, markNotesCall, { deliverer: self, index: index.id, pass }, waiter);
      });
    return (await Promise.all(peers.map(ask))).flat();
  }
}
