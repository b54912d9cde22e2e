import type { Clock } from "../base/clock.js";
import type { Range } from "../ring/cluster-map.js";
import type { Waiter } from "../transport/link.js";

/** One request in this many is sampled, which keeps the cost of measuring off the rest. */
export const SAMPLE_EVERY = 16;

/** Samples the requests that this peer coordinates. */
export class Meter {
  onSample: (range: Range, latencyMs: number) => void = () => {};
  private requests = 0;

  constructor(private readonly clock: Clock) {}

  /** The caller to answer through. */
  watch<Reply>(range: Range, caller: Waiter<Reply, void>): Waiter<Reply, void> {
    if (++this.requests % SAMPLE_EVERY !== 0) return caller;
    const startedAt = this.clock.elapsed();
    return {
      reply: (reply) => {
        caller.reply(reply);
        this.onSample(range, this.clock.elapsed() - startedAt);
      },
      fail: (error) => caller.fail(error),
    };
  }
}
