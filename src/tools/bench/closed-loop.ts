import { type Clock, nextTurn, systemClock } from "../../base/clock.js";
import { type Measurement, Outcomes } from "./measurement.js";

/** One request, which fails by rejecting. No two under way have the same `caller`, a number from 0. */
export type Request = (caller: number) => Promise<unknown>;

export interface Load {
  /** The most requests under way at once. */
  readonly callers: number;
  /** It may be `Infinity`, given a signal. */
  readonly durationMs: number;
  /** Ends the run early. The requests under way are still awaited. */
  readonly signal?: AbortSignal | undefined;
}

/** Each caller sends its next request when its last is answered. This finds the peak rate, but hides stalls. */
export async function closedLoop(request: Request, load: Load, clock: Clock = systemClock): Promise<Measurement> {
  const { callers, durationMs, signal } = load;
  const outcomes = new Outcomes();
  const startedAt = clock.elapsed();
  const endAt = startedAt + durationMs;
  const run = async (_: unknown, caller: number): Promise<void> => {
    for (let sentAt = clock.elapsed(); sentAt < endAt && !signal?.aborted; ) {
      try {
        await request(caller);
        const answeredAt = clock.elapsed();
        outcomes.succeed(answeredAt - sentAt);
        sentAt = answeredAt;
      } catch (error) {
        outcomes.fail(error);
        // Requests that fail at once would otherwise keep out every answer, timer and signal.
        await nextTurn(clock);
        sentAt = clock.elapsed();
      }
    }
  };
  await Promise.all(Array.from({ length: callers }, run));
  return outcomes.over(clock.elapsed() - startedAt);
}

/** Does `work` for each number below `count`, untimed. The first failure ends it, once the work under way is over. */
export async function forEachIndex(
  count: number,
  { callers, signal }: Omit<Load, "durationMs">,
  work: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const errors: unknown[] = [];
  const run = async (): Promise<void> => {
    while (next < count && errors.length === 0 && !signal?.aborted) await work(next++);
  };
  await Promise.all(Array.from({ length: callers }, () => run().catch((error) => errors.push(error))));
  if (errors.length > 0) throw errors[0];
}
