import type { Clock } from "../base/clock.js";
import { GOSSIP_MS } from "../base/timings.js";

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
    return this.rounds * GOSSIP_MS.round + Math.min(this.clock.elapsed() - this.roundBeganAt, GOSSIP_MS.round);
  }

  probeTimeoutMs(): number {
    return GOSSIP_MS.round * (1 + this.healthScore);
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
      if (this.clock.elapsed() - this.roundBeganAt > 2 * GOSSIP_MS.round) this.worsen();
      this.roundBeganAt = this.clock.elapsed();
      this.rounds++;
      wait(GOSSIP_MS.round);
      action(this.rounds, this.rounds * GOSSIP_MS.round);
    };
    // After a pause, timers fire before sockets are read. Judging then would overlook answers that have arrived.
    const wait = (delayMs: number): void => void this.clock.after(delayMs, () => this.clock.soon(begin));
    this.roundBeganAt = this.clock.elapsed();
    wait(firstDelayMs);
  }
}
