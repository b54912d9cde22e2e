// Where a range's requests divide.
import { hashOf, overlapOf, type Position, positionAtHash, type Span, tableIdOf } from "../ring/position.js";
import { groupBy, inOrder } from "./heat.js";
import type { Hit } from "./load-sample.js";

/** Requests are steady if each half of the window saw at least this part of them. */
const STEADY = 0.3;

/** The sampled positions numbered from `from` up to but not including `to`. */
export interface SampledInterval {
  readonly from: number;
  readonly to: number;
}

/** One range's sampled positions in order, with running totals that give any interval's rate at once. */
export class Profile {
  private readonly positions: Position[] = [];
  private readonly before = [0];
  private readonly lateBefore = [0];

  constructor(
    hits: readonly Hit[],
    private readonly isOrdered: boolean,
  ) {
    let [all, late] = [0, 0];
    for (const [position, own] of groupBy(inOrder(hits), (hit) => hit.position)) {
      for (const { rate, isLate } of own) {
        all += rate;
        if (isLate) late += rate;
      }
      this.positions.push(position);
      this.before.push(all);
      this.lateBefore.push(late);
    }
  }

  get whole(): SampledInterval {
    return { from: 0, to: this.positions.length };
  }

  rateOf({ from, to }: SampledInterval): number {
    return (this.before[to] as number) - (this.before[from] as number);
  }

  /** From each start, the intervals whose rates lie nearest to this one, below and above. */
  *intervalsNear(rate: number, within: SampledInterval): Generator<SampledInterval> {
    for (let { from } = within, to = from + 1; from < within.to; from++) {
      while (to < within.to && (to <= from || this.rateOf({ from, to }) < rate)) to++;
      yield { from, to };
      if (to - 1 > from) yield { from, to: to - 1 };
    }
  }

  isSteady(interval: SampledInterval): boolean {
    const late = (this.lateBefore[interval.to] as number) - (this.lateBefore[interval.from] as number);
    const part = late / this.rateOf(interval);
    return part >= STEADY && part <= 1 - STEADY;
  }

  /** Whether requests will go on landing in it. Those of appends or a long scan have moved on before a split is made. */
  willLast(interval: SampledInterval): boolean {
    const { from, to } = interval;
    const middle = (from + to) >> 1;
    if (middle === from || (this.beginsHash(from) && this.beginsHash(to))) return this.isSteady(interval);
    return this.isSteady({ from, to: middle }) && this.isSteady({ from: middle, to });
  }

  /** As few hashes as hold the interval, so that little data moves with it. */
  spanOf({ from, to }: SampledInterval, within: Span): Span {
    const [first, last] = [this.positions[from], this.positions[to - 1]] as [Position, Position];
    const id = tableIdOf(first);
    const start = this.beginsHash(from) ? positionAtHash(id, hashOf(first)) : from > 0 ? first : within.start;
    const end = this.beginsHash(to) ? positionAtHash(id, hashOf(last) + 1) : (this.positions[to] ?? within.end);
    return overlapOf({ start, end }, within);
  }

  private beginsHash(index: number): boolean {
    const [below, above] = [this.positions[index - 1], this.positions[index]];
    return !this.isOrdered && (below === undefined || above === undefined || hashOf(below) !== hashOf(above));
  }
}
