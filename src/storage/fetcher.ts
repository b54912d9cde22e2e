import { type Clock, nextTurn } from "../base/clock.js";
import { RingletError } from "../base/errors.js";
import type { Position } from "../ring/position.js";
import { bloomHash } from "./bloom.js";
import { lendKey, MAX_POSITION_BYTES } from "./entry.js";
import type { ReadTimer } from "./read-timer.js";
import type { RecordCache } from "./record-cache.js";
import type { Version } from "./version.js";

/** A coordinator does not wait for its slowest replica, so without a limit that replica's writes would pile up for ever. */
export const MAX_WAITING = { calls: 8192, bytes: 128 * 1024 * 1024 };

const BEHIND = new RingletError(
  "overloaded",
  "Requests are arriving faster than this peer's disk reads: try again soon",
);

/** Everything that waits for a slow disk: for a key to be read, or for a turn in which it may hold the thread. */
export class Fetcher {
  private calls = 0;
  private bytes = 0;

  constructor(
    private readonly tree: { readonly version: Version; readonly cache: RecordCache; readonly timer: ReadTimer },
    private readonly clock: Clock,
  ) {}

  /** The largest block that a lookup may read, and so at least its record's length. It is 0 if memory has the answer. */
  bytesToRead(position: Position): number {
    if (position.length > MAX_POSITION_BYTES) return 0;
    const { version, cache } = this.tree;
    const key = lendKey(position);
    if (version.inMemory(key) !== undefined || cache.get(key) !== undefined) return 0;
    const hash = bloomHash(key.view, 0);
    let most = 0;
    for (const { index } of version.filesAt(position)) {
      const block = index.blockFor(key, hash);
      if (block >= 0) most = Math.max(most, index.offsetOf(block + 1) - index.offsetOf(block));
    }
    return most;
  }

  fetch(position: Position, bytes: number, readsMore: boolean): Promise<void> {
    const { tree } = this;
    return this.wait(bytes, async () => {
      await tree.cache.fetch(position, tree.version);
      // A flush empties the cache, and every request that was waiting then has to read on the thread after all.
      if (tree.timer.isTurnSpent && (readsMore || this.bytesToRead(position) > 0)) await this.untilUnspent();
    });
  }

  freshTurn(bytes: number): Promise<void> {
    return this.wait(bytes, () => this.untilUnspent());
  }

  /** Each waiter is woken by an event of its own, so it has done its reading before the next one looks at the timer. */
  private async untilUnspent(): Promise<void> {
    do await nextTurn(this.clock);
    while (this.tree.timer.isTurnSpent);
  }

  private wait(bytes: number, work: () => Promise<void>): Promise<void> {
    if (this.calls >= MAX_WAITING.calls || this.bytes >= MAX_WAITING.bytes) throw BEHIND;
    this.calls++;
    this.bytes += bytes;
    return work().then(() => {
      this.calls--;
      this.bytes -= bytes;
    });
  }
}
