import { Queue } from "../../base/queue.js";
import { CHANGES_MS } from "../../base/timings.js";
import type { Position } from "../../ring/position.js";
import type { Clearing } from "./clearing.js";
import { type LogParts, TIDY } from "./sends.js";

interface Delivery {
  readonly position: Position;
  readonly counter: number;
  /** In elapsed time. It is absent once the clearing has begun. */
  since: number | undefined;
}

/**
 * The changes that are in a shard, and may still be in their records. Any write of a record drops them. So they wait a
 * little for one, and a key that is written often needs no clearing.
 */
export class Delivered {
  private readonly latest = new Map<Position, Delivery>();
  /** About oldest first. It holds the deliveries of `CHANGES_MS.clear`. */
  private readonly uncleared = new Queue<Delivery>();
  private isTicking = false;

  constructor(
    private readonly parts: Pick<LogParts, "clock" | "router">,
    private readonly clearing: Clearing,
  ) {}

  /** The counter up to which the item's changes are known to be in the shard. */
  through(position: Position): number {
    return this.latest.get(position)?.counter ?? 0;
  }

  /** The wait counts from when the courier got the change, so that a slow append does not make it overdue. */
  note(position: Position, counter: number, since: number): void {
    const known = this.latest.get(position);
    // A reminder or a read hands delivered changes over again, and must not put their clearing off for ever.
    if (known?.counter === counter && known.since !== undefined) return;
    const delivery = { position, counter, since };
    this.latest.set(position, delivery);
    this.uncleared.push(delivery);
    if (!this.isTicking) this.tickLater();
  }

  private tick(): void {
    const { uncleared, parts } = this;
    const now = parts.clock.elapsed();
    while (now - (uncleared.first?.since ?? now) >= CHANGES_MS.clear) {
      const delivery = uncleared.shift() as Delivery;
      if (this.latest.get(delivery.position) === delivery) this.clear(delivery);
    }
    this.isTicking = false;
    if (uncleared.length > 0) this.tickLater();
  }

  private tickLater(): void {
    const { clock } = this.parts;
    this.isTicking = true;
    // On whole ticks, so that the clearing of all shards shares messages and syncs.
    clock.after(Math.max(1, CHANGES_MS.clearTick - (clock.elapsed() % CHANGES_MS.clearTick)), () => this.tick());
  }

  private clear(delivery: Delivery): void {
    const { position, counter } = delivery;
    delivery.since = undefined;
    // After a failure the changes are sent again, and the shard drops them.
    const forget = (): void => void (this.latest.get(position) === delivery && this.latest.delete(position));
    if (this.clearing.clear(position, counter)) forget();
    else this.parts.router.resubmit(position, { change: undefined, step: TIDY, caller: { reply: forget, fail: forget } });
  }
}
