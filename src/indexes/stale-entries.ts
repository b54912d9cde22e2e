import * as v from "valibot";
import type { Store } from "../storage/store.js";
import { pack, unpack } from "../transport/call.js";

const STATE = "stale-entries";

/**
 * The local indexes in which this peer may have an entry that no item of its own stands behind. A write removes the
 * entries of the record before it, so those of a record that was lost to damage stay. A count would take them for items.
 */
export class StaleEntries {
  private ids: readonly number[];

  constructor(private readonly store: Store) {
    const saved = store.readState(STATE);
    this.ids = saved ? unpack(v.array(v.number()), saved) : [];
  }

  mayBeIn(index: number): boolean {
    return this.ids.includes(index);
  }

  /** Durably adds these indexes, and forgets any that is not among `existing`. */
  async add(ids: readonly number[], existing: readonly number[]): Promise<void> {
    if (ids.length === 0) return;
    this.ids = existing.filter((id) => ids.includes(id) || this.mayBeIn(id));
    await this.store.writeState(STATE, Buffer.from(pack(this.ids)));
  }
}
