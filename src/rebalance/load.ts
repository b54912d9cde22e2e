import type { Clock } from "../base/clock.js";
import { REBALANCE_MS } from "../base/timings.js";
import { addLatency, type Latencies, noLatencies, sumLatencies } from "./latencies.js";
import { TrafficHistory } from "./traffic.js";

/** How busy this peer is and how long its requests take, from a sample of them. It sets no timer. */
export class LoadTracker {
  /** While set, it takes every sample's latency too. */
  recording: Latencies | undefined = undefined;
  readonly traffic: TrafficHistory;
  private current = noLatencies();
  private previous = noLatencies();
  private currentSince: number;
  private sampledAt = Number.NEGATIVE_INFINITY;
  private busyUntil = Number.NEGATIVE_INFINITY;

  constructor(private readonly clock: Clock) {
    this.currentSince = clock.elapsed();
    this.traffic = new TrafficHistory(clock);
  }

  sample(latencyMs: number): void {
    const now = this.turn();
    addLatency(this.current, latencyMs);
    this.traffic.add(latencyMs);
    if (this.recording) addLatency(this.recording, latencyMs);
    if (now - this.sampledAt < REBALANCE_MS.busyGap) this.busyUntil = now + 2 * REBALANCE_MS.busyGap;
    this.sampledAt = now;
  }

  /** Whether there are requests that copying should make way for. */
  get isBusy(): boolean {
    return this.clock.elapsed() < this.busyUntil;
  }

  recentLatencies(): Latencies {
    this.turn();
    return sumLatencies([this.previous, this.current]);
  }

  private turn(): number {
    const now = this.clock.elapsed();
    const age = now - this.currentSince;
    if (age >= REBALANCE_MS.latencyWindow) {
      this.previous = age < 2 * REBALANCE_MS.latencyWindow ? this.current : noLatencies();
      this.current = noLatencies();
      this.currentSince = now;
    }
    return now;
  }
}
