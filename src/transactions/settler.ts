import { RingletError, toRingletError } from "../base/errors.js";
import type { Intent } from "../model/work.js";
import type { Look } from "../protocol/transactions.js";
import type { StrongRouter } from "../replication/strong/router.js";
import { hasLapsed, type Sighting } from "../replication/strong/state-machine.js";
import type { Step } from "../replication/strong/tasks.js";
import type { Position } from "../ring/position.js";
import type { Sends } from "./sends.js";

export const SIGHT: Step<Sighting> = { writes: false, run: (machine) => machine.sight() };

/** Finds out what an intent stands for, on behalf of whoever has met it. */
export class Settler {
  /** Intents that this peer has ended because their attempts were in the way, or gone. */
  aborted = 0;

  constructor(
    private readonly router: StrongRouter,
    private readonly sends: Sends,
  ) {}

  /** Aborts the attempt unless it has committed, and ends its intent on this item either way. */
  async settle(position: Position, { decider, stamp }: Intent): Promise<void> {
    const { sends } = this;
    const { outcome, generation } = await sends.abort({ position: decider, hops: 0, stamp, generation: 0 });
    const step = { position, hops: 0, stamp, generation };
    if (outcome === "committed") await sends.resolve(step);
    else if ((await sends.release(step)).wasHeld) this.aborted++;
  }

  /** The item's value at some moment since it was sighted. It waits for no transaction. */
  async read(position: Position, first: Sighting): Promise<Look> {
    for (let seen = first, isLookedUp = false; ; seen = await this.sight(position)) {
      const { intent, reached, counter } = seen;
      if (!intent) return seen;
      if (intent.write && !isLookedUp) {
        const { decider, stamp, write } = intent;
        const { outcome } = await this.sends.lookUp({ position: decider, hops: 0, stamp, generation: 0 });
        // No decision may also mean one that has been resolved and forgotten, so only the item can tell. If the intent
        // is still there, it had not committed. If another is, that was prepared on the value beside it during this read.
        isLookedUp = outcome !== "committed";
        if (isLookedUp) continue;
        if (!hasLapsed(write.content, reached)) return { version: write.version, content: write.content, counter };
      } else if (!hasLapsed(seen.content, reached)) return seen;
      // An expiry counts only once it is committed, and like any write it needs the intent out of the way.
      await this.settle(position, intent);
      isLookedUp = false;
    }
  }

  private sight(position: Position): Promise<Sighting> {
    return new Promise((reply, fail) =>
      this.router.resubmit(position, { change: undefined, step: SIGHT, caller: { reply, fail } }),
    );
  }
}

/** Whatever became of the steps that failed, the request that needed them has had no effect. */
export function notSettled(thrown: unknown): RingletError {
  const { code, message } = toRingletError(thrown);
  const why = `A transaction holds the item, and its outcome is out of reach. ${message}`;
  return new RingletError(code === "stale-map" || code === "overloaded" ? code : "unavailable", why);
}
