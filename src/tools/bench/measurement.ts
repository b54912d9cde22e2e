import { createHistogram } from "node:perf_hooks";
import { messageOf } from "../../base/errors.js";

export interface Failure {
  /** The error's code, or else its message. */
  readonly kind: string;
  readonly count: number;
  readonly firstMessage: string;
}

/** The rate and the latencies are of the requests that succeeded. The latencies are NaN if none did. */
export interface Measurement {
  readonly succeeded: number;
  readonly errors: number;
  readonly seconds: number;
  readonly perSecond: number;
  readonly medianMs: number;
  readonly p99Ms: number;
  readonly p999Ms: number;
  readonly maxMs: number;
  readonly failures: readonly Failure[];
}

/** Further kinds are counted together. */
const MAX_FAILURE_KINDS = 8;

/** How requests ended, in memory that does not grow with their number. Latencies keep three digits. */
export class Outcomes {
  private readonly latenciesUs = createHistogram();
  private readonly failures = new Map<string, { kind: string; count: number; firstMessage: string }>();

  succeed(latencyMs: number): void {
    this.latenciesUs.record(Math.max(1, Math.round(latencyMs * 1000)));
  }

  fail(error: unknown): void {
    const firstMessage = messageOf(error);
    const named = String((error as { code?: unknown } | undefined)?.code ?? firstMessage);
    const kind = this.failures.has(named) || this.failures.size < MAX_FAILURE_KINDS ? named : "other";
    const failure = this.failures.get(kind) ?? { kind, count: 0, firstMessage };
    failure.count++;
    this.failures.set(kind, failure);
  }

  over(durationMs: number): Measurement {
    const succeeded = this.latenciesUs.count;
    const at = (percent: number): number => (succeeded > 0 ? this.latenciesUs.percentile(percent) / 1000 : Number.NaN);
    const failures = [...this.failures.values()];
    return {
      succeeded,
      errors: failures.reduce((sum, { count }) => sum + count, 0),
      seconds: durationMs / 1000,
      perSecond: succeeded > 0 ? (succeeded * 1000) / durationMs : 0,
      medianMs: at(50),
      p99Ms: at(99),
      p999Ms: at(99.9),
      maxMs: at(100),
      failures,
    };
  }
}

export function describeFailures({ failures }: Measurement): string[] {
  return failures.map(
    ({ count, firstMessage }) => `${count.toLocaleString("en-US")} failed like this: ${firstMessage}`,
  );
}
