import type { Clock } from "../base/clock.js";
import { SAMPLE_EVERY } from "../forwarding/meter.js";
import type { Span } from "../ring/position.js";
import { addLatency, type Latencies, noLatencies, sumLatencies } from "./latencies.js";

/** Load is judged on the window under way and the one before it. */
const WINDOW_MS = 30_000;
/** Past this, a window takes in no further ranges. Each generation of a range counts as one. */
const MAX_SPANS = 32_768;
/** A peer is busy while its samples come closer together than this: above 64 requests a second. */
const BUSY_GAP_MS = 250;

interface Window {
  readonly since: number;
  readonly samples: Map<Span, number>;
  readonly latencies: Latencies;
}

export interface SpanLoad extends Span {
  /** Requests a second. */
  readonly rate: number;
}

/** Where this peer's requests go and how long they take, from a sample of them. It sets no timer. */
export class LoadTracker {
  /** While set, it takes every sample's latency too. */
  recording: Latencies | undefined;
  private current: Window;
  private previous: Window;
  private sampledAt = Number.NEGATIVE_INFINITY;
  private busyUntil = Number.NEGATIVE_INFINITY;

  constructor(private readonly clock: Clock) {
    this.current = windowFrom(clock.elapsed());
    this.previous = windowFrom(clock.elapsed());
  }

  sample(range: Span, latencyMs: number): void {
    const now = this.turn();
    const { samples, latencies } = this.current;
    const count = samples.get(range) ?? 0;
    if (count > 0 || samples.size < MAX_SPANS) samples.set(range, count + 1);
    addLatency(latencies, latencyMs);
    if (this.recording) addLatency(this.recording, latencyMs);
    if (now - this.sampledAt < BUSY_GAP_MS) this.busyUntil = now + 2 * BUSY_GAP_MS;
    this.sampledAt = now;
  }

  /** Whether there are requests that copying should make way for. */
  get isBusy(): boolean {
    return this.clock.elapsed() < this.busyUntil;
  }

  /** The spans are ranges as they were when sampled, so they may overlap. */
  rates(): SpanLoad[] {
    const seconds = Math.max(1, (this.turn() - this.previous.since) / 1000);
    const rates = new Map<string, SpanLoad>();
    for (const [{ start, end }, count] of [...this.previous.samples, ...this.current.samples]) {
      const key = `${start.length} ${start}${end}`;
      rates.set(key, { start, end, rate: (rates.get(key)?.rate ?? 0) + (count * SAMPLE_EVERY) / seconds });
    }
    return [...rates.values()];
  }

  recentLatencies(): Latencies {
    this.turn();
    return sumLatencies([this.previous.latencies, this.current.latencies]);
  }

  private turn(): number {
    const now = this.clock.elapsed();
    const age = now - this.current.since;
    if (age >= WINDOW_MS) {
      this.previous = age < 2 * WINDOW_MS ? this.current : windowFrom(now);
      this.current = windowFrom(now);
    }
    return now;
  }
}

function windowFrom(since: number): Window {
  return { since, samples: new Map(), latencies: noLatencies() };
}
