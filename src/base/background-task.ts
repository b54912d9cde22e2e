import type { Clock, Timer } from "./clock.js";
import { hasCode, invariant, messageOf } from "./errors.js";
import type { Log } from "./log.js";
import { REPAIR_MS } from "./timings.js";

interface Services {
  readonly clock: Clock;
  readonly log: Log;
}

export function retryDelay(failures: number): number {
  return Math.min(REPAIR_MS.firstRetry * 2 ** failures, REPAIR_MS.maxRetry);
}

/**
 * Work that never overlaps itself: many calls to `wake` make one run, and a failed run is tried again. Periodic work
 * wakes itself at the end of each run.
 */
export class BackgroundTask {
  /** Why the latest run failed. A `stale-map` error is routine while the map changes, so it is not shown. */
  error: string | undefined = undefined;
  private timer: Timer | undefined = undefined;
  private dueAt = Number.POSITIVE_INFINITY;
  private running = false;
  private failures = 0;

  constructor(
    private readonly parts: Services,
    private readonly what: string,
    private readonly work: () => Promise<void>,
    private readonly retryMs: (failures: number) => number = retryDelay,
  ) {}

  /** Has a run begin after this delay, unless one is due sooner. */
  wake(delayMs = 0): void {
    const dueAt = this.parts.clock.elapsed() + delayMs;
    if (dueAt >= this.dueAt) return;
    this.dueAt = dueAt;
    if (!this.running) this.arm();
  }

  /** Runs the work at once, and again after each failure. Resolves once it has succeeded. */
  static untilDone(parts: Services, what: string, work: () => Promise<void>, retryMs = retryDelay): Promise<void> {
    return new Promise((done) => void new BackgroundTask(parts, what, () => work().then(done), retryMs).run());
  }

  private arm(): void {
    const { clock } = this.parts;
    this.timer?.cancel();
    this.timer = clock.after(Math.max(0, this.dueAt - clock.elapsed()), () => void this.run());
  }

  private async run(): Promise<void> {
    invariant(!this.running, "one run of a background task at a time");
    this.running = true;
    this.dueAt = Number.POSITIVE_INFINITY;
    try {
      await this.work();
      this.failures = 0;
      this.error = undefined;
    } catch (error) {
      const message = `Could not ${this.what}: ${messageOf(error)}`;
      if (!hasCode(error, "stale-map")) this.error = message;
      this.parts.log.debug({}, message);
      this.wake(this.retryMs(this.failures++));
    }
    this.running = false;
    if (this.dueAt < Number.POSITIVE_INFINITY) this.arm();
  }
}
