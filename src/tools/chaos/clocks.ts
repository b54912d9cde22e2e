/** A peer's clock was set `offsetMs` ahead of true time, at some instant between two readings of a true wall clock. */
export interface ClockChange {
  readonly peer: string;
  readonly offsetMs: number;
  readonly from: number;
  readonly to: number;
}

/** All that a run knows about its peers' wall clocks. */
export interface ClockRecord {
  /** The true wall time at which the history's time is 0. */
  readonly epoch: number;
  /** Every peer that ever ran. Each clock is true until it is changed. */
  readonly peers: readonly string[];
  /** In order of time. */
  readonly changes: readonly ClockChange[];
  /** The fewest peers that ever made a quorum. */
  readonly quorum: number;
  /** How far a true wall clock may be from the history's. */
  readonly errorMs: number;
}

/** A time in the history during which a peer's clock may have had this offset. */
interface Span {
  readonly from: number;
  to: number;
  readonly offsetMs: number;
}

const NEVER = Number.POSITIVE_INFINITY;

/**
 * What each peer's wall clock can have shown at each time of a history. A history does not say which peers served a
 * call, so any `quorum` of them may have. A wall time is counted from the history's start, so a true clock
 * shows the history's own time.
 */
export class PeerClocks {
  private readonly spans: Span[][];

  constructor(private readonly record: ClockRecord) {
    const { epoch, peers, changes, errorMs } = record;
    this.spans = peers.map((name) => {
      const spans: Span[] = [{ from: -NEVER, to: NEVER, offsetMs: 0 }];
      for (const { from, to, offsetMs } of changes.filter(({ peer }) => peer === name)) {
        (spans.at(-1) as Span).to = to - epoch + errorMs;
        spans.push({ from: from - epoch - errorMs, to: NEVER, offsetMs });
      }
      return spans;
    });
  }

  /** A wall time that every clock had reached throughout. */
  slowest(from: number, to: number): number {
    const lowest = (span: Span): number => Math.max(from, span.from) + span.offsetMs;
    return Math.min(...this.during(from, to).flat().map(lowest)) - this.record.errorMs;
  }

  /** An offset that some clock in every quorum had throughout, or was ahead of. */
  leastQuorumOffset(from: number, to: number): number {
    const lowest = this.during(from, to).map((spans) => Math.min(...spans.map(({ offsetMs }) => offsetMs)));
    return this.ofQuorum(lowest) - this.record.errorMs;
  }

  greatestOffset(from: number, to: number): number {
    const spans = this.during(from, to).flat();
    return Math.max(...spans.map(({ offsetMs }) => offsetMs)) + this.record.errorMs;
  }

  /** The first time in the history by which the clocks of a whole quorum may each have shown `wallTime`. */
  whenQuorumReaches(wallTime: number, from: number): number {
    const within = (span: Span): number => {
      const time = Math.max(from, span.from, wallTime - this.record.errorMs - span.offsetMs);
      return time <= span.to ? time : NEVER;
    };
    return this.ofQuorum(this.spans.map((spans) => Math.min(...spans.map(within))));
  }

  private during(from: number, to: number): Span[][] {
    return this.spans.map((spans) => spans.filter((span) => span.from <= to && span.to >= from));
  }

  /** The highest figure in the quorum that has the lowest ones. */
  private ofQuorum(figures: number[]): number {
    return figures.sort((a, b) => a - b)[Math.min(this.record.quorum, figures.length) - 1] as number;
  }
}

/** Clocks that all show the history's own time. */
export const TRUE_CLOCKS = new PeerClocks({ epoch: 0, peers: ["all"], changes: [], quorum: 1, errorMs: 0 });
