// Background jobs run on the cores and disk that requests use, so each works in slices and rests in between.
import type { Clock } from "./clock.js";

/**
 * `share` is the part of the time that a kind of job works when it is the only one. `maxRestMs` keeps a slice that was
 * slow for some other reason, such as a stalled disk, from stopping the job for long.
 */
export const JOBS = {
  /** A flush or a compaction that is ahead of the writes. The more it lags, the less it rests. */
  merge: { share: 1 / 9, maxRestMs: 25 },
  /** Reading every block to check it. */
  scrub: { share: 1 / 100, maxRestMs: 200 },
  /** Copying a range or dropping it. */
  move: { share: 1 / 6, maxRestMs: 500 },
  /** A round of anti-entropy after some replica may have missed a write. */
  repair: { share: 1 / 3, maxRestMs: 2000 },
  /** Refilling a lost span. Its keys are a copy short until then, so it gets more than a move. */
  mend: { share: 1 / 2, maxRestMs: 200 },
  /** A round that only looks for differences which no peer noticed. */
  periodicRepair: { share: 1 / 21, maxRestMs: 60_000 },
  /** Surveying the cluster for records to purge. */
  purge: { share: 1 / 11, maxRestMs: 600_000 },
  /** Building an index. Each page waits for a sync, which lets requests in, so alone it needs no rest. */
  index: { share: 1, maxRestMs: 100 },
} as const;

export type Job = keyof typeof JOBS;

/** A job reports a slice only at its end, so it counts as at work for this long after its rest. */
const NEXT_SLICE_MS = 100;

/** Jobs at work together get the largest of their shares between them, divided in proportion to their shares. */
export function restMs(job: Job, workedMs: number, others: readonly Job[]): number {
  const shares = [job, ...others].map((each) => JOBS[each].share);
  const slowdown = shares.reduce((sum, share) => sum + share) / Math.max(...shares);
  const { share, maxRestMs } = JOBS[job];
  return Math.min(workedMs * (slowdown / share - 1), maxRestMs * slowdown);
}

/** One peer's scheduler of background jobs. */
export class SpareTime {
  /** Whether this peer has requests to make way for. Moves, mending, index builds and a quiet store's compactions rest only then. */
  isBusy: () => boolean = () => true;
  private readonly latest = new Map<Job, { reportedAt: number; restsUntil: number }>();

  constructor(private readonly clock: Clock) {}

  /**
   * Takes the report of a slice that ends now, and returns how long to rest before the next. `urgency` is the part of
   * its rest that the job gives up.
   */
  report(job: Job, beganAt: number, urgency = 0): number {
    const now = this.clock.elapsed();
    const { reportedAt, restsUntil } = this.latest.get(job) ?? { reportedAt: beganAt, restsUntil: now };
    const others = [...this.latest].filter(([other, at]) => other !== job && now < at.restsUntil + NEXT_SLICE_MS);
    const kinds = others.map(([other]) => other);
    // A job may skip a rest for urgent work. Carried over without a limit, skipped rests would stop it for long later.
    const carried = Math.min(Math.max(0, restsUntil - now), JOBS[job].maxRestMs);
    // Slices of one kind may run side by side. Charging each for the same period would multiply the rest.
    const rest = carried + (1 - urgency) * restMs(job, now - Math.max(beganAt, reportedAt), kinds);
    this.latest.set(job, { reportedAt: now, restsUntil: now + rest });
    return rest;
  }
}
