import type { Clock } from "../../base/clock.js";
import { isTransient, RingletError } from "../../base/errors.js";
import { Queue } from "../../base/queue.js";

/** Under one name. Past this, a new job is refused. */
const MAX_WAITING = 100_000;
const FULL = new RingletError(
  "overloaded",
  "This client has 100,000 updates of one key waiting: await some before making more",
);

/** What a waiting job shows to the one whose turn it is. */
export interface Cargo {
  /** That job is doing this one's work, so this one can no longer be refused as not begun. */
  readonly isTaken: boolean;
}

interface Waiting {
  readonly cargo: Cargo | undefined;
  readonly since: number;
  begin(): void;
  turnAway(error: RingletError): void;
}

/** One job's time at the head of its line. */
export class Turn {
  private lasts = true;

  constructor(
    private readonly lines: Map<string, Queue<Waiting>>,
    private readonly name: string,
    private readonly line: Queue<Waiting>,
  ) {}

  giveWay(): void {
    if (!this.lasts) return;
    this.lasts = false;
    if (this.line.length > 0) this.line.shift()?.begin();
    else this.lines.delete(this.name);
  }

  /** How many jobs wait. */
  waiting(): number {
    return this.line.length;
  }

  /** That of the job at this place in the line, while the turn lasts. */
  behind(index: number): Cargo | undefined {
    return this.lasts ? this.line.at(index)?.cargo : undefined;
  }
}

/** Lets one job at a time run under each name, in the order of their calls. */
export class Turns {
  /** A name is present while a job has its turn. */
  private readonly lines = new Map<string, Queue<Waiting>>();

  constructor(
    private readonly clock: Clock,
    private readonly timeoutMs: number,
  ) {}

  /** The turn lasts until the job ends, or calls `giveWay`. */
  async take<T>(name: string, job: (turn: Turn) => T | Promise<T>, cargo?: Cargo): Promise<T> {
    const ahead = this.lines.get(name);
    const line = ahead ?? new Queue<Waiting>();
    if (line.length >= MAX_WAITING) throw FULL;
    if (!ahead) this.lines.set(name, line);
    else
      await new Promise<void>((begin, turnAway) => line.push({ cargo, since: this.clock.elapsed(), begin, turnAway }));
    const turn = new Turn(this.lines, name, line);
    try {
      return await job(turn);
    } catch (error) {
      if (error instanceof RingletError && isTransient(error)) this.turnAwayLate(line, error);
      throw error;
    } finally {
      turn.giveWay();
    }
  }

  /** In an outage, each job in a long line would otherwise wait for the timeouts of all before it. */
  private turnAwayLate(line: Queue<Waiting>, cause: RingletError): void {
    const cutoff = this.clock.elapsed() - this.timeoutMs;
    const error = new RingletError("unavailable", `Timed out behind a request that failed. ${cause.message}`);
    while (line.first && line.first.since <= cutoff && !line.first.cargo?.isTaken) line.shift()?.turnAway(error);
  }
}
