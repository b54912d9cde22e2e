// Callers that rest for random times must be busy most of the time to meet each other, which fills a small machine.
// Callers that set off together race just as often at a fraction of the rate.
import { type Clock, sleep } from "../../base/clock.js";
import type { Random } from "../../base/random.js";

/** Waits until a caller's next call is due. */
export type Rest = () => Promise<void>;

/** About as long as a call takes, so that the calls of a volley overlap in every order. */
const SCATTER_MS = 10;
const EASED_SLOWDOWN = 5;

export class Volleys {
  private slowdown = 1;

  constructor(
    private readonly clock: Clock,
    private readonly random: Random,
  ) {}

  /**
   * The callers that share this rest all go once in each period. `phase`, from 0 to 1, says when in the period. Give each
   * group its own, so that a fault seldom strikes while no call is under way.
   */
  every(periodMs: number, phase: number): Rest {
    const { clock, random } = this;
    return () => {
      const ms = periodMs * this.slowdown;
      return sleep(clock, ms - ((clock.elapsed() + phase * ms) % ms) + SCATTER_MS * random());
    };
  }

  /** Moves and mending make way for requests. So that a wait for them ends, volleys get rarer once it lasts `afterMs`. */
  async easedDuring(work: Promise<void> | undefined, afterMs: number): Promise<void> {
    const timer = this.clock.after(afterMs, () => {
      this.slowdown = EASED_SLOWDOWN;
    });
    try {
      await work;
    } finally {
      timer.cancel();
      this.slowdown = 1;
    }
  }
}
