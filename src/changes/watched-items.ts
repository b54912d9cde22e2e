import { WATCH_MS } from "../base/timings.js";
import type { Subscription } from "../client/session/subscription.js";
import { rangeOfGeneration } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { contentLiveUntil } from "../model/content.js";
import { contentsOf, type RecordBytes } from "../model/record.js";
import type { Routed } from "../protocol/replicas.js";
import type { Position } from "../ring/position.js";

/** The three things on a replica that give a subscription notice: a synced change, a new generation, and an expiry. */
export class WatchedItems {
  /** Each subscription, with the generation that it was made under. */
  private readonly byPosition = new Map<Position, Map<Subscription, number>>();
  private readonly expiring = new Set<Subscription>();
  private isWatchingClock = false;

  constructor(private readonly parts: Pick<Parts, "clock" | "maps" | "store">) {
    // Before the sync, the read that a notice brings would find the old record, and no other notice would follow.
    // The hook is below every path that writes, so repair, hints and moves count too.
    parts.store.onRecordsSynced = (changes) => {
      if (this.byPosition.size === 0) return;
      for (const { position } of changes) {
        const subscriptions = this.byPosition.get(position);
        if (subscriptions) for (const subscription of subscriptions.keys()) subscription.notify();
      }
    };
    // The replicas that were chosen meet every write quorum of their own generation only.
    parts.maps.onChange(() => {
      for (const [position, subscriptions] of this.byPosition) {
        for (const [subscription, generation] of subscriptions) {
          if (!rangeOfGeneration(parts, { position, generation })) subscription.notify();
        }
      }
    });
  }

  add({ position, generation }: Routed, subscription: Subscription): void {
    const subscriptions = this.byPosition.get(position) ?? new Map<Subscription, number>();
    this.byPosition.set(position, subscriptions.set(subscription, generation));
    subscription.onEnd(() => {
      subscriptions.delete(subscription);
      if (subscriptions.size === 0) this.byPosition.delete(position);
    });
  }

  /** Nothing is written when a value expires, so a timer gives notice. What had expired by `shownAt` is no news. */
  notifyAtExpiry(subscription: Subscription, record: RecordBytes | undefined, shownAt: number): void {
    if (!record || subscription.hasEnded) return;
    const { clock } = this.parts;
    const expiries = contentsOf(record).map(contentLiveUntil);
    const leftMs = Math.min(...expiries.filter((expiry) => expiry > shownAt)) - clock.now();
    if (leftMs === Number.POSITIVE_INFINITY) return;
    // If this clock is past the expiry, the others have yet to agree. The longer that takes, the less often it asks.
    const waitMs =
      leftMs > 0
        ? Math.min(leftMs + 1, WATCH_MS.longestTimer)
        : Math.min(WATCH_MS.firstExpiryPoll - leftMs, WATCH_MS.maxExpiryPoll);
    const timer = clock.after(waitMs, () => subscription.notify());
    this.expiring.add(subscription);
    subscription.onEnd(() => {
      timer.cancel();
      this.expiring.delete(subscription);
    });
    if (!this.isWatchingClock) this.watchClock();
  }

  /** Timers do not follow the wall clock, so after a step forward they would all be late. */
  private watchClock(): void {
    const { clock } = this.parts;
    const offset = (): number => clock.now() - clock.elapsed();
    const before = offset();
    this.isWatchingClock = true;
    clock.after(WATCH_MS.clockCheck, () => {
      const isStep = Math.abs(offset() - before) > WATCH_MS.clockStep;
      if (isStep) for (const subscription of this.expiring) subscription.notify();
      this.isWatchingClock = false;
      if (this.expiring.size > 0) this.watchClock();
    });
  }
}
