import type { Clock } from "../base/clock.js";
import type { Random } from "../base/random.js";
import { REBALANCE_MS } from "../base/timings.js";
import type { Position } from "../ring/position.js";

/** Below this rate every request is kept. Above it they are drawn ever more rarely, so the cost stays the same. */
const DRAWS_PER_SECOND = 256;
/** Past this, the oldest draws go early. Only the start of a burst comes near it. */
const MAX_DRAWS = 16_384;
/** An item is hot while it has this many of a second's draws. */
const HOT_DRAWS = 24;

export interface Draw {
  readonly position: Position;
  /** How many requests it stands for. */
  readonly requests: number;
  readonly ageMs: number;
}

interface Kept extends Omit<Draw, "ageMs"> {
  readonly at: number;
}

/** A random sample of where recent requests went. Every figure on ranges, tenants and items comes from it. */
export class RequestSample {
  /** The items that took a large part of the last second's requests. Absent when there are none. */
  hotItems: ReadonlySet<Position> | undefined = undefined;
  private kept: Kept[] = [];
  private recent: Kept[] = [];
  private recentSince = 0;
  private meanGap = 1;
  private untilNext = 1;

  constructor(
    private readonly clock: Clock,
    private readonly random: Random,
  ) {}

  note(position: Position): void {
    if (--this.untilNext === 0) this.draw(position);
  }

  /** About `most` draws at most, which together still stand for all the requests. */
  draws(most: number): Draw[] {
    const now = this.clock.elapsed();
    const all = [...this.kept, ...this.recent].filter(({ at }) => now - at < REBALANCE_MS.sampleWindow);
    const chosen = all.filter(() => this.random() * all.length < most);
    const scale = requestsIn(all) / requestsIn(chosen);
    return chosen.map(({ position, requests, at }) => ({ position, requests: requests * scale, ageMs: now - at }));
  }

  private draw(position: Position): void {
    const at = this.clock.elapsed();
    this.recent.push({ position, requests: this.meanGap, at });
    const elapsedMs = at - this.recentSince;
    if (elapsedMs >= 1000) this.retune(at, (requestsIn(this.recent) * 1000) / elapsedMs / DRAWS_PER_SECOND);
    else if (this.recent.length >= 1.5 * DRAWS_PER_SECOND) this.retune(at, this.meanGap * 2);
    // Each request has the same chance. A fixed gap would see only one step of a caller's loop.
    this.untilNext = 1 + Math.floor(Math.log(1 - this.random()) / Math.log(1 - 1 / this.meanGap));
  }

  private retune(now: number, meanGap: number): void {
    const counts = new Map<Position, number>();
    for (const { position } of this.recent) counts.set(position, (counts.get(position) ?? 0) + 1);
    const hot = [...counts.keys()].filter((position) => (counts.get(position) as number) >= HOT_DRAWS);
    this.hotItems = hot.length > 0 ? new Set(hot) : undefined;
    const current = this.kept.filter(({ at }) => now - at < REBALANCE_MS.sampleWindow);
    this.kept = [...current, ...this.recent].slice(-MAX_DRAWS);
    this.recent = [];
    this.recentSince = now;
    this.meanGap = Math.max(1, meanGap);
  }
}

function requestsIn(draws: readonly Kept[]): number {
  return draws.reduce((sum, { requests }) => sum + requests, 0);
}
