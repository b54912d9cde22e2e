import { performance } from "node:perf_hooks";
import { realTimers, type Timer } from "./timers.js";

export type { Timer };

/** All that protocol code knows of time, so that the simulator can supply its own. */
export interface Clock {
  /** Wall time in milliseconds. It may jump either way. */
  now(): number;
  /** Milliseconds since an arbitrary start. It never goes back. */
  elapsed(): number;
  after(delayMs: number, action: () => void): Timer;
  /** Runs once this turn of the event loop has handled its input, which is when batches leave. */
  soon(action: () => void): void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  after: realTimers.after,
  soon: realTimers.soon,
};

/** Stopping this clock ends every timer and loop that runs on it, so the parts of a peer need no stop of their own. */
export class StoppableClock implements Clock {
  private readonly timers = new Set<Timer>();
  private stopped = false;

  constructor(private readonly parent: Clock) {}

  now(): number {
    return this.parent.now();
  }

  elapsed(): number {
    return this.parent.elapsed();
  }

  after(delayMs: number, action: () => void): Timer {
    if (this.stopped) return { cancel: () => {} };
    const timer = this.parent.after(delayMs, () => {
      this.timers.delete(timer);
      action();
    });
    this.timers.add(timer);
    return {
      cancel: () => {
        this.timers.delete(timer);
        timer.cancel();
      },
    };
  }

  soon(action: () => void): void {
    this.parent.soon(() => {
      if (!this.stopped) action();
    });
  }

  stop(): void {
    this.stopped = true;
    for (const timer of this.timers) timer.cancel();
    this.timers.clear();
  }
}

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

/** Lets waiting requests and gossip run between the slices of a long job. */
export function nextTurn(clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.soon(resolve));
}
