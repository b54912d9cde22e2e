import type { Clock } from "../base/clock.js";

/** One probe leaves each round. Shorter finds failures sooner; longer costs an idle peer less. */
export const ROUND_MS = 250;
const MAX_HEALTH_SCORE = 3;

/** What a peer knows of its own health, which keeps it from blaming others for its own slowness. */
export class Awareness {
  /** As in Lifeguard, 0 is healthy. */
  private healthScore = 0;
  private rounds = 0;
  private roundBeganAt = 0;

  constructor(private readonly clock: Clock) {}

  /** Time that this peer has been there to see: a pause of any length counts as one round. */
  now(): number {
    return this.rounds * ROUND_MS + Math.min(this.clock.elapsed() - this.roundBeganAt, ROUND_MS);
  }

  probeTimeoutMs(): number {
    return ROUND_MS * (1 + this.healthScore);
  }

  worsen(): void {
    this.healthScore = Math.min(this.healthScore + 1, MAX_HEALTH_SCORE);
  }

  improve(): void {
    this.healthScore = Math.max(this.healthScore - 1, 0);
  }

  /** Calls `action` once a round, with the round's number and what `now()` was when it began. */
  everyRound(firstDelayMs: number, action: (round: number, now: number) => void): void {
    const begin = (): void => {
      if (this.clock.elapsed() - this.roundBeganAt > 2 * ROUND_MS) this.worsen();
      this.roundBeganAt = this.clock.elapsed();
      this.rounds++;
      wait(ROUND_MS);
      action(this.rounds, this.rounds * ROUND_MS);
    };
    // After a pause, timers fire before sockets are read. Judging then would overlook answers that have arrived.
    const wait = (delayMs: number): void => void this.clock.after(delayMs, () => this.clock.soon(begin));
    this.roundBeganAt = this.clock.elapsed();
    wait(firstDelayMs);
  }
}
