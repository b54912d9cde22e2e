import type { Clock } from "../base/clock.js";
import { randomBelow, seededRandom } from "../base/random.js";
import type { Position } from "../ring/position.js";
import type { Waiter } from "../transport/call.js";
import { RequestSample } from "./request-sample.js";

/** One request in about this many is timed, which keeps the cost of measuring off the rest. */
export const SAMPLE_EVERY = 16;
/** The gap varies by this much either way, so that it cannot fall in step with a caller's loop. */
const JITTER = 3;

/** Samples the requests that this peer coordinates: where they go, and how long they take. */
export class Meter {
  onLatency: (latencyMs: number) => void = () => {};
  readonly sample: RequestSample;
  /** It need only be unrelated to the traffic, and the peer's own source costs a system call. */
  private readonly random = seededRandom(0);
  private untilTimed = SAMPLE_EVERY;

  constructor(private readonly clock: Clock) {
    this.sample = new RequestSample(clock, this.random);
  }

  /** The caller to answer through. */
  watch<Reply>(position: Position, caller: Waiter<Reply, void>): Waiter<Reply, void> {
    this.sample.note(position);
    if (--this.untilTimed > 0) return caller;
    this.untilTimed = SAMPLE_EVERY - JITTER + randomBelow(this.random, 2 * JITTER + 1);
    const startedAt = this.clock.elapsed();
    return {
      reply: (reply) => {
        caller.reply(reply);
        this.onLatency(this.clock.elapsed() - startedAt);
      },
      fail: (error) => caller.fail(error),
      slow: () => caller.slow?.(),
    };
  }
}
