import { RingletError } from "../../base/errors.js";
import {
  MAX_ITEM_WRITE_BYTES,
  MAX_TRANSACTION_BYTES,
  MAX_TRANSACTION_ITEMS,
  MAX_WRITES_PER_ITEM,
} from "../../base/limits.js";
import type { Command } from "../../model/command.js";
import type { Answer } from "../../protocol/strong-items.js";
import type { Look } from "../../protocol/transactions.js";
import type { Table } from "../../ring/cluster-map.js";
import type { Key } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";

/** One item of an attempt. */
export interface Entry {
  readonly table: Table;
  readonly key: Key;
  readonly position: Position;
  readonly commands: Command[];
  /** For each command, how many of the transaction's writes and checks came before it. */
  readonly indexes: number[];
  bytes: number;
  reading: Promise<Look> | undefined;
  /** What `reading` gave. */
  seen: Look | undefined;
  answers: readonly Answer[];
}

/** What one run of a transaction's function has read, and means to write. It keeps to the limits. */
export class Draft {
  readonly entries = new Map<Position, Entry>();
  private items = 0;
  private writes = 0;
  private bytes = 0;

  /** The idempotency key does not count as an item. */
  entry(table: Table, key: Key, position: Position): Entry {
    const known = this.entries.get(position);
    if (known) return known;
    if (table.indexOf === undefined && ++this.items > MAX_TRANSACTION_ITEMS) {
      throw tooLarge(`A transaction may read and write ${MAX_TRANSACTION_ITEMS} items at most`);
    }
    const entry: Entry = {
      table,
      key,
      position,
      commands: [],
      indexes: [],
      bytes: 0,
      reading: undefined,
      seen: undefined,
      answers: [],
    };
    this.entries.set(position, entry);
    return entry;
  }

  /** `bytes` is the size of the command's value, patch and condition. */
  add(entry: Entry, command: Command, bytes: number): void {
    if (this.bytes + bytes > MAX_TRANSACTION_BYTES) {
      throw tooLarge("A transaction's values, patches and conditions may have 4 MiB in all");
    }
    if (entry.commands.length >= MAX_WRITES_PER_ITEM || entry.bytes + bytes > MAX_ITEM_WRITE_BYTES) {
      throw tooLarge(`A transaction may write or check one item ${MAX_WRITES_PER_ITEM} times, with 3 MiB in all`);
    }
    this.bytes += bytes;
    entry.bytes += bytes;
    entry.commands.push(command);
    entry.indexes.push(this.writes++);
  }
}

function tooLarge(limit: string): RingletError {
  return new RingletError("too-large", `${limit}, so nothing was written: split it`);
}
