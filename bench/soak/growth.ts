import { median } from "../targets.js";

/** How far a late figure may exceed an early one by chance: a share of it, and an amount besides. */
export interface Allowance {
  readonly share: number;
  readonly amount: number;
}

export interface Growth {
  readonly early: number;
  readonly late: number;
  readonly limit: number;
  readonly grew: boolean;
}

/** The heap, the journal and the files awaiting compaction take this part of a run to reach their working sizes. */
const WARM_UP_SHARE = 0.3;

/** Compares the first windows after the warm-up with as many last ones. Medians keep one odd window from deciding. */
export function judgeGrowth(windows: readonly number[], { share, amount }: Allowance): Growth {
  const judged = windows.slice(Math.ceil(windows.length * WARM_UP_SHARE));
  const count = Math.floor(judged.length / 2);
  if (count === 0 || !judged.every(Number.isFinite)) throw new Error(`Cannot judge growth from ${windows.join(", ")}`);
  const [early, late] = [median(judged.slice(0, count)), median(judged.slice(-count))];
  const limit = early * (1 + share) + amount;
  return { early, late, limit, grew: late > limit };
}
