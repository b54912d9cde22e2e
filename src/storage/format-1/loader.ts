import { sleep, systemClock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import type { Store } from "../store.js";
import type { Entry } from "./entries.js";

const BACKOFF_MS = 10;
const SYNC_BYTES = 1024 * 1024;

/** Writes entries to a store as fast as it takes them. */
export class Loader {
  private unsyncedBytes = 0;
  private syncing: Promise<void> = Promise.resolve();

  constructor(private readonly store: Store) {}

  /** With `replaces`, an entry takes the place of what is held. Merged with it, it could bring back purged versions. */
  async load(entries: readonly Entry[], replaces: boolean): Promise<void> {
    const { store } = this;
    for (let at = 0; at < entries.length; ) {
      const [position, record] = entries[at] as Entry;
      try {
        if (replaces) store.drop(position);
        if (record) store.apply(position, record);
      } catch (error) {
        if (!hasCode(error, "overloaded")) throw error;
        await sleep(systemClock, BACKOFF_MS);
        continue;
      }
      at++;
      this.unsyncedBytes += position.length + (record?.length ?? 0);
      if (this.unsyncedBytes < SYNC_BYTES) continue;
      // One sync stays under way while the next entries are applied.
      const earlier = this.syncing;
      this.syncing = store.sync();
      this.syncing.catch(() => {});
      this.unsyncedBytes = 0;
      await earlier;
    }
  }

  async finish(): Promise<void> {
    await Promise.all([this.syncing, this.store.sync()]);
    // A disk error rolls back unsynced writes, and may have passed before any sync was asked for.
    if (this.store.losses > 0) throw new Error(this.store.failure ?? "the disk lost a write");
  }
}
