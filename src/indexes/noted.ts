// What a note is about.
import { columnsOf, termLength } from "../model/index-terms.js";
import { globalPrefix } from "../model/key-space.js";
import { highestTimeOf, type RecordBytes } from "../model/record.js";
import { isStrong } from "../model/strong-format.js";
import type { Index, Table } from "../ring/cluster-map.js";
import { type Position, PREFIX_BYTES, TABLE_ID_BYTES, tablePrefix } from "../ring/position.js";

/** What one write did to the terms of this peer's copy of an item. */
export interface Note {
  /** The same on every replica that went from the same record to the same record, and gained the same terms. */
  readonly id: number;
  readonly item: Position;
  readonly gained: readonly string[];
  readonly lost: readonly string[];
  /** The `itemTime` of the new record. */
  readonly time: number;
  /** Whether the new record is a plain put or delete, and has no term but the gained ones. */
  readonly isWhole: boolean;
}

/** The entries to write and to delete for one item. */
export interface Change {
  readonly item: Position;
  readonly gained: readonly Position[];
  readonly lost: readonly Position[];
  readonly time: number;
  /** Whether a majority of the item's replicas made this same whole note. */
  readonly isAgreed: boolean;
}

/** An entry of a global index, and the item that it stands for. */
export interface Noted {
  readonly entry: Position;
  readonly item: Position;
}

/** The stamp time that a record's entries must be written above. No note of a strong table is agreed, so it has none. */
export function itemTime(record: RecordBytes | undefined): number {
  return record && !isStrong(record) ? highestTimeOf(record) : 0;
}

export function entryOf(index: Index, term: string, item: Position): Position {
  // A sum of strings is a tree of them, which every lookup and comparison of the entry would have to go through.
  return [globalPrefix(index, term), term, item.slice(TABLE_ID_BYTES)].join("");
}

export function entriesOf(index: Index, { item, gained, lost }: Pick<Note, "item" | "gained" | "lost">): Position[] {
  return gained.concat(lost).map((term) => entryOf(index, term, item));
}

export function termIn(index: Index, entry: Position): string {
  const rest = entry.slice(PREFIX_BYTES);
  return rest.slice(0, termLength(columnsOf(index), rest));
}

export function itemOf(table: Table, index: Index, entry: Position): Position {
  return tablePrefix(table.id) + entry.slice(PREFIX_BYTES + termIn(index, entry).length);
}
