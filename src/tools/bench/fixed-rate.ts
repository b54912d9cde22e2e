import { type Clock, systemClock, type Timer } from "../../base/clock.js";
import type { Load, Request } from "./closed-loop.js";
import { type Measurement, Outcomes } from "./measurement.js";

export interface PacedMeasurement extends Measurement {
  readonly askedPerSecond: number;
  /** If not, the figures describe a backlog, and leave out the unsent requests, which had waited too. */
  readonly rateKept: boolean;
  /** Fell due, but every caller stayed busy until the end. */
  readonly unsent: number;
  /** How long after it was due a request left, on average. The latencies include this. */
  readonly meanLagMs: number;
}

export interface PacingClock extends Clock {
  /** Holds up the whole thread, and is exact to about 0.1 ms. */
  block(durationMs: number): void;
}

const NEVER_SET = new Int32Array(new SharedArrayBuffer(4));
const pacingClock: PacingClock = { ...systemClock, block: (ms) => void Atomics.wait(NEVER_SET, 0, 0, ms) };

/** Node's timers count whole milliseconds, and may be one out. */
const TIMER_GRAIN_MS = 1;
const LONGEST_TIMER_MS = 100;
const KEPT_SHARE = 0.95;

/**
 * Requests fall due at even intervals, whatever became of earlier ones. Each latency counts from when its request was
 * due, so a stall cannot hide by holding requests back.
 */
export function fixedRate(
  request: Request,
  { perSecond, callers, durationMs, signal }: Load & { readonly perSecond: number },
  clock: PacingClock = pacingClock,
): Promise<PacedMeasurement> {
  const outcomes = new Outcomes();
  const idle = Array.from({ length: callers }, (_, at) => callers - 1 - at);
  const gapMs = 1000 / perSecond;
  const startedAt = clock.elapsed();
  let endAt = startedAt + durationMs;
  let planned = Math.ceil((durationMs * perSecond) / 1000);
  let [sent, totalLagMs] = [0, 0];
  let isSending = true;
  let timer: Timer | undefined;
  const nextDueAt = (): number => (sent < planned ? startedAt + sent * gapMs : endAt);

  return new Promise((resolve) => {
    async function send(caller: number, dueAt: number): Promise<void> {
      let succeeded = true;
      try {
        await request(caller);
      } catch (error) {
        succeeded = false;
        outcomes.fail(error);
      }
      const now = clock.elapsed();
      if (succeeded) outcomes.succeed(now - dueAt);
      idle.push(caller);
      // Under load, answers come far more often than a timer can. Failures may come at once, and would never yield.
      if (succeeded) sendDue(now);
      if (idle.length < callers) return;
      timer?.cancel();
      if (isSending) timer = soon(tick);
      else finish();
    }

    function sendDue(now: number): void {
      if (!isSending) return;
      while (sent < planned && idle.length > 0 && nextDueAt() <= now) {
        const dueAt = nextDueAt();
        sent++;
        totalLagMs += now - dueAt;
        void send(idle.pop() as number, dueAt);
      }
      isSending = now < endAt;
    }

    function tick(): void {
      if (signal?.aborted && clock.elapsed() < endAt) {
        endAt = clock.elapsed();
        planned = Math.max(sent, Math.ceil((endAt - startedAt) / gapMs));
      }
      const earlyMs = nextDueAt() - clock.elapsed();
      // With no answer to miss, the last stretch can be slept more exactly than a timer would.
      if (idle.length === callers && earlyMs > 0 && earlyMs < 2 * TIMER_GRAIN_MS) clock.block(earlyMs);
      sendDue(clock.elapsed());
      timer?.cancel();
      const waitMs = Math.min(nextDueAt() - clock.elapsed() - TIMER_GRAIN_MS, LONGEST_TIMER_MS);
      if (isSending) timer = clock.after(Math.max(TIMER_GRAIN_MS, Math.floor(waitMs)), tick);
      else if (idle.length === callers) finish();
    }

    function soon(action: () => void): Timer {
      let isWanted = true;
      clock.soon(() => isWanted && action());
      return {
        cancel(): void {
          isWanted = false;
        },
      };
    }

    function finish(): void {
      const measurement = outcomes.over(clock.elapsed() - startedAt);
      const unsent = planned - sent;
      const rateKept = unsent === 0 && measurement.perSecond >= KEPT_SHARE * perSecond;
      resolve({ ...measurement, askedPerSecond: perSecond, rateKept, unsent, meanLagMs: totalLagMs / sent });
    }

    tick();
  });
}
