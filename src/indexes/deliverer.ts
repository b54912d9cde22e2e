import type { Session } from "../client/session/session.js";
import type { Index, Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { type Claimed, Claims } from "./claims.js";
import { Delivery } from "./delivery.js";
import { termsIn } from "./entries.js";
import type { EntryWrites } from "./entry-writes.js";
import type { RecentNote } from "./note-queue.js";
import { type Change, entryOf, itemTime, type Noted, termIn } from "./noted.js";
import type { Notes } from "./notes.js";
import type { LookupParts } from "./replica-lookups.js";

/** How a peer comes to handle recent notes: as their deliverer, as that but with no time to wait, or in its place. */
export type Role = "deliverer" | "hurried" | "standby";

/** Turns a page of notes into changes of an index, and has those delivered. */
export class Deliverer {
  constructor(
    private readonly parts: LookupParts,
    private readonly notes: Notes,
    private readonly writes: EntryWrites,
    private readonly origin: () => Promise<Session>,
  ) {}

  /** Handles the first `done` notes, or files those that it could not. */
  async deliverRecent(
    index: Index,
    page: readonly RecentNote[],
    role: Role,
  ): Promise<{ done: number; hasFailed: boolean }> {
    const { self, maps } = this.parts;
    const { epoch, tables } = maps.current;
    const table = tables.find(({ indexes }) => indexes.some(({ id }) => id === index.id));
    if (!table) return { done: 0, hasFailed: true };
    const claims = new Claims(this.parts, table, index.id, epoch, page);
    if (role !== "standby") await claims.ask();
    if (role === "deliverer") claims.cutAtLateCopy();
    const byItem = new Map<Position, Claimed[]>();
    for (const claimed of claims.page) {
      if (!byItem.get(claimed.note.item)?.push(claimed)) byItem.set(claimed.note.item, [claimed]);
    }
    const groups = [...byItem.values()];
    const changes = groups.map((group) => changeOf(index, claims, group));
    const failed = await this.deliver(table, index, changes);

    const { outdatedUpTo } = this.notes.recentOf(index.id);
    const [handled, unordered]: [Claimed[], Noted[]] = [[], []];
    for (let at = 0; at < groups.length; at++) {
      const [group, change] = [groups[at] as Claimed[], changes[at] as Change];
      if (failed.size === 0 || !failed.has(change)) for (const claimed of group) handled.push(claimed);
      // Under one map a first replica keeps all of an item's notes in its own queue, so any later loss is still to come.
      const { range, note } = group[0] as Claimed;
      const { bundle } = note.share;
      if (range.replicas[0] === self && bundle.epoch === maps.current.epoch && bundle.number > outdatedUpTo) continue;
      for (const entry of change.gained) unordered.push({ entry, item: change.item });
    }
    claims.release(handled);
    await this.checkWritten(index, unordered);
    const left = [...failed].flatMap(({ gained, lost }) => gained.concat(lost));
    await this.notes.file(left, page[0]?.share.bundle.madeAt);
    return { done: claims.page.length, hasFailed: failed.size > 0 };
  }

  /** Resolves with the notes that were handled. This peer's copy of an item tells whether its entry was gained or lost. */
  async deliverFiled<Filed extends Noted>(table: Table, index: Index, page: readonly Filed[]): Promise<Filed[]> {
    const changes = await this.changesByCopy(index, page);
    const failed = await this.deliver(table, index, changes);
    await this.checkWritten(
      index,
      page.filter((_, at) => changes[at]?.gained.length === 1),
    );
    return page.filter((_, at) => !failed.has(changes[at] as Change));
  }

  private async deliver(table: Table, index: Index, changes: readonly Change[]): Promise<ReadonlySet<Change>> {
    const { parts, notes, writes } = this;
    return new Delivery({ parts, session: await this.origin(), notes, writes }, table, index).run(changes);
  }

  /** An item may have lost the term, and another peer have handled that, before the write of its entry landed. */
  private async checkWritten(index: Index, written: readonly Noted[]): Promise<void> {
    await this.notes.file((await this.changesByCopy(index, written)).flatMap(({ lost }) => lost));
  }

  /** By whether this peer's synced copy has the term. Any later change of that brings a note of its own. */
  private async changesByCopy(index: Index, notes: readonly Noted[]): Promise<Change[]> {
    const { store } = this.parts;
    const changes: Change[] = [];
    const copies = new Map<Position, { readonly terms: ReadonlySet<string>; readonly time: number }>();
    for (const { item, entry } of notes) {
      let copy = copies.get(item);
      if (!copy) {
        const fetching = store.fetch(item);
        if (fetching) await fetching;
        // If the item has moved away, its new replicas have notes of their own.
        // A lost item must not stop the pass: it gets new notes when it is mended.
        const record = store.unguarded.peek(item);
        copy = { terms: termsIn(index, record), time: itemTime(record) };
        copies.set(item, copy);
      }
      const [gained, lost] = copy.terms.has(termIn(index, entry)) ? [[entry], []] : [[], [entry]];
      changes.push({ item, gained, lost, time: copy.time, isAgreed: false });
    }
    return changes;
  }
}

/** What an item's notes come to: for each term, the last one decides. */
function changeOf(index: Index, claims: Claims, group: readonly Claimed[]): Change {
  const first = group[0] as Claimed;
  const { item } = first.note;
  let { gained, lost, time } = first.note;
  if (group.length > 1) {
    const isGained = new Map<string, boolean>();
    let { holders } = first;
    for (const { note, holders: own } of group) {
      for (const term of note.gained) isGained.set(term, true);
      for (const term of note.lost) isGained.set(term, false);
      time = Math.max(time, note.time);
      holders = holders.filter((peer) => own.includes(peer));
    }
    // A standby that lacks a later note still has the term that this change no longer writes, and must write it itself.
    for (const claimed of group) claimed.holders = holders;
    gained = [...isGained.keys()].filter((term) => isGained.get(term));
    lost = [...isGained.keys()].filter((term) => !isGained.get(term));
  }
  const entryFor = (term: string): Position => entryOf(index, term, item);
  const isAgreed = group.length === 1 && lost.length > 0 && claims.isAgreed(first);
  return { item, gained: gained.map(entryFor), lost: lost.map(entryFor), time, isAgreed };
}
