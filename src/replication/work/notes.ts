// The local index of records with unfinished work. A note shares a frame of the journal with its record, whichever way
// that record came, so a restart, a repair or a move needs nothing more.
import { NO_BYTES } from "../../base/bytes.js";
import { nextTurn } from "../../base/clock.js";
import { REPLICATION_MS } from "../../base/timings.js";
import type { Parts } from "../../forwarding/parts.js";
import { NEVER } from "../../model/content.js";
import { NOTE_PREFIX, NOTE_SPAN } from "../../model/key-space.js";
import { encodeOverwrite, highestTimeOf, type RecordBytes, type StoredItem } from "../../model/record.js";
import { dueTimeOf, hasOnlyChanges, hasWork } from "../../model/strong-format.js";
import {
  behind,
  contains,
  isEmpty,
  overlapOf,
  overlaps,
  type Position,
  remainderOf,
  type Span,
  tablePrefix,
  tableSpan,
} from "../../ring/position.js";
import { pageOf } from "../../storage/paging.js";
import type { Derive, Derived } from "../../storage/records.js";
import type { Store } from "../../storage/store.js";
import { BUNDLE_SPAN, Bundles, listedIn } from "./bundles.js";

/** Notes lie in the order of their due times, so those that are not due yet cost a pass nothing. */
export function notePrefix(dueAt: number): Position {
  return NOTE_PREFIX + tablePrefix(Math.floor(dueAt / 2 ** 32)) + tablePrefix(dueAt % 2 ** 32);
}

const DUE_AT_ONCE = notePrefix(0);
export const BUNDLES_AT_ONCE = 64;

export function notedPosition(note: Position): Position {
  return note.slice(DUE_AT_ONCE.length);
}

/** The position of the record's note, if it needs one. */
function noteFor(position: Position, record: RecordBytes | undefined): Position | undefined {
  if (!record || !hasWork(record)) return undefined;
  const dueAt = dueTimeOf(record);
  return (dueAt === 0 ? DUE_AT_ONCE : notePrefix(dueAt)) + position;
}

/** Where the notes are of a span's records whose work is due at once. */
export function notesDueAtOnce(span: Span): Span {
  return behind(DUE_AT_ONCE, span);
}

/** In pages, and perhaps with others: each of the span's records that has work due at once from beginning to end. */
export function* positionsWithWork(store: Store, span: Span): Generator<Position[]> {
  // A record only ever moves to a later bundle, or from a bundle to a note.
  for (let left = BUNDLE_SPAN; !isEmpty(left); ) {
    const { items, covered } = pageOf(store, left, BUNDLES_AT_ONCE);
    yield items
      .flatMap(({ record }) => listedIn(record).map(({ position }) => position))
      .filter((one) => contains(span, one));
    left = remainderOf(left, covered, false);
  }
  for (let left = notesDueAtOnce(span); !isEmpty(left); ) {
    const { items, covered } = pageOf(store, left);
    yield items.map(({ position }) => notedPosition(position));
    left = remainderOf(left, covered, false);
  }
}

/** Whether a synced record in the span may have an intent or a decision. */
export function mayHaveWork(store: Store, span: Span): boolean {
  const notes = notesDueAtOnce(span);
  // The scan may itself find damage.
  return store.unguarded.scan(notes, { limit: 1 }).length > 0 || store.damage.touches(notes);
}

function noteMadeAt(time: number): RecordBytes {
  return encodeOverwrite({ time, origin: 0 }, { kind: "binary", expiresAt: NEVER, bytes: NO_BYTES });
}

export class Notes {
  /** Hears of each new note. */
  onNote: () => void = () => {};
  private marker: { readonly at: number; readonly record: RecordBytes } | undefined = undefined;

  /** From here on every write is noted, so this must come before the peer takes any. */
  constructor(private readonly parts: Pick<Parts, "store" | "clock" | "maps">) {
    const others: Derive = parts.store.derive;
    const bundles = new Bundles(parts);
    parts.store.derive = (position, before, after, isLeaving) => {
      // The other entries may read the store, which overwrites the bytes that `before` borrows.
      // If changes alone had a note, `dropIfStale` finds it. They seldom have, so it is not worth a lookup here.
      const was = before && hasOnlyChanges(before) ? undefined : noteFor(position, before);
      let is: Position | undefined;
      if (!after || !hasOnlyChanges(after)) is = noteFor(position, after);
      // A record never moves from a note to a bundle, where `positionsWithWork` may have looked already.
      else if (was?.startsWith(DUE_AT_ONCE)) is = was;
      else {
        bundles.add(position, highestTimeOf(after));
        this.onNote();
      }
      const entries = others(position, before, after, isLeaving);
      if (was === is) return entries;
      const all = entries ? [...entries] : [];
      if (was) all.push([was, undefined]);
      if (is) all.push([is, this.newNote()]);
      return all;
    };
  }

  /** Drops a note if its record no longer needs it. Damage can hide the record that a note was made for. */
  dropIfStale(note: Position): boolean {
    const { store } = this.parts;
    const position = notedPosition(note);
    if (noteFor(position, store.latest(position)) === note) return false;
    store.drop(note);
    return true;
  }

  /** Drops a bundle. Each record that is still as it lists it gets a note, of the bundle's age. */
  async unbundle(bundle: StoredItem): Promise<void> {
    const { store } = this.parts;
    const entries: Derived[] = [];
    for (const { position, time } of listedIn(bundle.record)) {
      const fetching = store.fetch(position, 0, true);
      if (fetching) await fetching;
      // A record that has been written since is in a later bundle. One that is lost gets its note when it is mended.
      const record = store.unguarded.peek(position);
      if (record && hasOnlyChanges(record) && highestTimeOf(record) === time)
        entries.push([DUE_AT_ONCE + position, noteMadeAt(highestTimeOf(bundle.record))]);
    }
    store.addDerived([...entries, [bundle.position, undefined]]);
  }

  /** Makes the notes right for a lost span, of items or of notes, that is about to be served again. */
  async renote(span: Span): Promise<void> {
    const { store, maps, clock } = this.parts;
    await store.sync();
    for (const { id } of maps.current.tables.filter(({ options }) => options.strong)) {
      let left = overlaps(span, NOTE_SPAN) ? tableSpan(id) : overlapOf(span, tableSpan(id));
      for (; !isEmpty(left); await nextTurn(clock)) {
        if (store.isTurnSpent) await store.freshTurn();
        const { items, covered } = pageOf(store.unguarded, left);
        const notes = items.flatMap(({ position, record }) => noteFor(position, record) ?? []);
        if (notes.length > 0) {
          store.addDerived(notes.map((note) => [note, this.newNote()]));
          await store.sync();
        }
        left = remainderOf(left, covered, false);
      }
    }
  }

  /** A note's stamp is the wall time of its making. Those of about one time share their bytes. */
  private newNote(): RecordBytes {
    const at = Math.max(0, Math.floor(this.parts.clock.now()));
    if (!this.marker || Math.abs(at - this.marker.at) > REPLICATION_MS.noteGrain)
      this.marker = { at, record: noteMadeAt(at) };
    this.onNote();
    return this.marker.record;
  }
}
