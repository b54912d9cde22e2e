import { WATCH_MS } from "../base/timings.js";
import type { Subscription } from "../client/session/subscription.js";
import { rangeOfGeneration } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { contentLiveUntil } from "../model/content.js";
import { contentsOf, type RecordBytes } from "../model/record.js";
import type { Routed } from "../protocol/replicas.js";
import type { Position } from "../ring/position.js";

/** A subscription, in a ring with the others of its item. Most items have one, and a `Set` would take more than it does. */
class Watched {
  private previous: Watched = this;
  private next: Watched = this;

  constructor(
    private readonly firsts: Map<Position, Watched>,
    readonly position: Position,
    /** The one that it was made under. */
    readonly generation: number,
    readonly subscription: Subscription,
  ) {
    const first = firsts.get(position);
    if (!first) firsts.set(position, this);
    else {
      [this.previous, this.next] = [first.previous, first];
      this.previous.next = first.previous = this;
    }
  }

  all(): Watched[] {
    const all: Watched[] = [this];
    for (let one = this.next; one !== this; one = one.next) all.push(one);
    return all;
  }

  undo(): void {
    const { firsts, position, previous, next } = this;
    [previous.next, next.previous] = [next, previous];
    if (next === this) firsts.delete(position);
    else if (firsts.get(position) === this) firsts.set(position, next);
  }
}

/** The three things on a replica that give a subscription notice: a synced change, a new generation, and an expiry. */
export class WatchedItems {
  private readonly byPosition = new Map<Position, Watched>();
  private readonly expiring = new Set<Subscription>();
  private isWatchingClock = false;

  constructor(private readonly parts: Pick<Parts, "clock" | "maps" | "store">) {
    // Before the sync, the read that a notice brings would find the old record, and no other notice would follow.
    // The hook is below every path that writes, so repair, hints and moves count too.
    parts.store.onRecordsSynced = (changes) => {
      if (this.byPosition.size === 0) return;
      for (const { position } of changes) {
        const first = this.byPosition.get(position);
        if (first) for (const { subscription } of first.all()) subscription.notify();
      }
    };
    // The replicas that were chosen meet every write quorum of their own generation only.
    parts.maps.onChange(() => {
      for (const first of this.byPosition.values()) {
        for (const watched of first.all()) if (!rangeOfGeneration(parts, watched)) watched.subscription.notify();
      }
    });
  }

  add({ position, generation }: Routed, subscription: Subscription): void {
    subscription.onEnd(new Watched(this.byPosition, position, generation, subscription));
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
