import { Writer } from "../../base/bytes.js";
import { Queue } from "../../base/queue.js";
import type { PendingChange } from "../../model/changes.js";
import type { Content } from "../../model/content.js";
import { writeEntry } from "../../model/log-entry.js";
import type { Position } from "../../ring/position.js";

/** An append takes changes until it has this many bytes. */
export const APPEND_BYTES = 256 * 1024;
/** Past this many bytes, more changes wait only in their records, for the item's next round or a replica's reminder. */
const MAX_BACKLOG_BYTES = 32 * 1024 * 1024;

export interface ChangeId {
  readonly position: Position;
  readonly counter: number;
}

/** The changes of one append. */
export interface Parcel {
  readonly entries: Writer;
  readonly ids: ChangeId[];
  /** The lowest of their floors. */
  floor: number;
  /** When the first was added, in elapsed time. */
  readonly since: number;
}

/**
 * The changes that wait for one shard, in the order of their coming. A parcel leaves only once those before it are
 * delivered, so no change overtakes an earlier one of its item.
 *
 * Each is encoded as it comes. Its values are slices of larger buffers, and keeping those alive until the append would set
 * off a full garbage collection every few seconds.
 */
export class Backlog {
  bytes = 0;
  private parcels = new Queue<Parcel>();
  private filling: Parcel | undefined = undefined;
  /** The highest counter here, for each item. */
  private readonly counters = new Map<Position, number>();

  get oldest(): Parcel | undefined {
    return this.parcels.first;
  }

  through(position: Position): number {
    return this.counters.get(position) ?? 0;
  }

  /** Gives whether there was room. */
  add(position: Position, change: PendingChange, content: Content, now: number): boolean {
    if (this.bytes >= MAX_BACKLOG_BYTES) return false;
    if (!this.filling || this.filling.entries.length >= APPEND_BYTES) {
      this.filling = { entries: new Writer(1024), ids: [], floor: change.floor, since: now };
      this.parcels.push(this.filling);
    }
    const { filling } = this;
    const { length } = filling.entries;
    writeEntry(filling.entries, position, change, content);
    this.bytes += filling.entries.length - length;
    filling.ids.push({ position, counter: change.counter });
    filling.floor = Math.min(filling.floor, change.floor);
    this.counters.set(position, change.counter);
    return true;
  }

  /** Gives the oldest parcel, which takes no more changes from now on. */
  seal(): Parcel | undefined {
    if (this.oldest === this.filling) this.filling = undefined;
    return this.oldest;
  }

  dropOldest(): void {
    const { entries, ids } = this.parcels.shift() as Parcel;
    this.bytes -= entries.length;
    for (const { position, counter } of ids)
      if (this.counters.get(position) === counter) this.counters.delete(position);
  }

  /** Gives the items that had changes here. */
  dropAll(): Position[] {
    const positions = [...this.counters.keys()];
    this.counters.clear();
    this.parcels = new Queue();
    this.filling = undefined;
    this.bytes = 0;
    return positions;
  }
}
