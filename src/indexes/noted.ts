// What a note is about.
import { columnsOf, termLength } from "../model/index-terms.js";
import type { Index, Table } from "../ring/cluster-map.js";
import { type Position, PREFIX_BYTES, tablePrefix } from "../ring/position.js";

/** An entry of a global index, and the item that it stands for. */
export interface Noted {
  readonly entry: Position;
  readonly item: Position;
}

export interface TermChange extends Noted {
  readonly isGain: boolean;
}

export function termIn(index: Index, entry: Position): string {
  const rest = entry.slice(PREFIX_BYTES);
  return rest.slice(0, termLength(columnsOf(index), rest));
}

export function itemOf(table: Table, index: Index, entry: Position): Position {
  return tablePrefix(table.id) + entry.slice(PREFIX_BYTES + termIn(index, entry).length);
}
