import type { Parts } from "../forwarding/parts.js";
import type { Timer } from "./clock.js";
import { hasCode, messageOf } from "./errors.js";

const FIRST_RETRY_MS = 25;
const MAX_RETRY_MS = 2000;

export function retryDelay(failures: number): number {
  return Math.min(FIRST_RETRY_MS * 2 ** failures, MAX_RETRY_MS);
}

/** Work that events call for. It never overlaps itself, many calls make one run, and a failed run is tried again. */
export class BackgroundTask {
  /** Why the latest run failed. A map that changed under it is no failure. */
  error: string | undefined;
  private timer: Timer | undefined;
  private dueAt = Number.POSITIVE_INFINITY;
  private running = false;
  private failures = 0;

  constructor(
    private readonly parts: Pick<Parts, "clock" | "log">,
    private readonly what: string,
    private readonly work: () => Promise<void>,
  ) {}

  /** Has a run begin after this delay, unless one is due sooner. */
  wake(delayMs = 0): void {
    const dueAt = this.parts.clock.elapsed() + delayMs;
    if (dueAt >= this.dueAt) return;
    this.dueAt = dueAt;
    if (!this.running) this.arm();
  }

  private arm(): void {
    const { clock } = this.parts;
    this.timer?.cancel();
    this.timer = clock.after(Math.max(0, this.dueAt - clock.elapsed()), () => void this.run());
  }

  private async run(): Promise<void> {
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
      this.wake(retryDelay(this.failures++));
    }
    this.running = false;
    if (this.dueAt < Number.POSITIVE_INFINITY) this.arm();
  }
}
