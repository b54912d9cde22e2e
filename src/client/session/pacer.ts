import type { Clock, Timer } from "../../base/clock.js";
import { RingletError } from "../../base/errors.js";
import { Queue } from "../../base/queue.js";
import { CLIENT_MS } from "../../base/timings.js";
import type { Subject } from "./blame.js";

const MIB = 1024 * 1024;
/** Requests under way. The window halves when a peer says `overloaded`, and creeps back with each success. */
const MAX_WINDOW = 2048;
const MIN_WINDOW = 32;
const SUCCESSES_PER_PLACE = 32;
const MAX_RUNNING_BYTES = 8 * MIB;
/** Requests in backoff give up their places, so that one range's outage blocks no other. */
const MAX_IN_BACKOFF = 8192;
const MAX_IN_BACKOFF_WHEN_SLOWED = 128;
/** Past either of these, a new request is refused. */
const MAX_WAITING = 100_000;
const MAX_WAITING_BYTES = 512 * MIB;
/**
 * A slow request is hedged: also sent to another peer. With more than this many requests under way, the client's own
 * load may be why they are slow, and hedges would add to it. So then hedges come from a budget of this size, which
 * regains one for every ten requests served.
 */
const FREE_HEDGES = 64;
const HEDGES_PER_SUCCESS = 0.1;

const FULL = new RingletError(
  "overloaded",
  "This client has 100,000 requests or 512 MiB waiting: await some before making more, or use getMany and putMany",
);
const TOO_LATE = new RingletError("overloaded", "The request timed out inside the client, behind others that failed");

export interface Paced {
  /** Of the value that it sends. */
  readonly bytes: number;
  /** Requests that are under way may be waiting for this one, so it must not wait for them. */
  readonly freesOthers?: boolean;
  queuedAt: number;
  hasStarted: boolean;
  /** A request that is cancelled while it waits keeps its place in the queue, and is then passed over. */
  isWanted(): boolean;
  start(): void;
  turnAway(error: RingletError): void;
}

/** Keeps a client from asking for more than the cluster can take. A burst waits here, in order, where it costs least. */
export class Pacer {
  private window = MAX_WINDOW;
  private shrunkAt = Number.NEGATIVE_INFINITY;
  private running = 0;
  private runningBytes = 0;
  private inBackoff = 0;
  private readonly queue = new Queue<Paced>();
  private waitingBytes = 0;
  private isStarting = false;
  private hedges = FREE_HEDGES;
  private postponed: (() => void)[] = [];
  private hedgeTimer: Timer | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly timeoutMs: number,
  ) {}

  get isFull(): boolean {
    return this.queue.length >= MAX_WAITING || this.waitingBytes >= MAX_WAITING_BYTES;
  }

  /**
   * Making an error costs more than the rest of a refusal, so each inherits from one and adds only its table and key.
   * And Node tracks a promise that is rejected before it has a handler, which is costly, so this one rejects a tick later.
   */
  refusal({ table, key }: Subject): Promise<never> {
    const error = key === undefined ? FULL : Object.assign(Object.create(FULL), { code: FULL.code, table, key });
    return new Promise((_, reject) => void Promise.resolve(error).then(reject));
  }

  enter(request: Paced): void {
    if ((this.queue.length === 0 && this.hasRoom()) || request.freesOthers) this.start(request);
    else if (this.isFull) request.turnAway(FULL);
    else {
      request.queuedAt = this.clock.elapsed();
      this.waitingBytes += request.bytes;
      this.queue.push(request);
    }
  }

  /** A long queue is no failure while it moves. Once requests go unserved, those past their timeout are not begun. */
  leave(request: Paced, wasServed: boolean): void {
    this.running--;
    this.runningBytes -= request.bytes;
    if (wasServed) {
      this.window = Math.min(this.window + 1 / SUCCESSES_PER_PLACE, MAX_WINDOW);
      this.hedges = Math.min(this.hedges + HEDGES_PER_SUCCESS, FREE_HEDGES);
    } else {
      const cutoff = this.clock.elapsed() - this.timeoutMs;
      while (this.queue.first && this.queue.first.queuedAt <= cutoff) this.next().turnAway(TOO_LATE);
    }
    this.startWaiting();
  }

  slowDown(): void {
    const now = this.clock.elapsed();
    if (now - this.shrunkAt < CLIENT_MS.shrinkWindow) return;
    this.shrunkAt = now;
    this.window = Math.max(this.window / 2, MIN_WINDOW);
  }

  countBackoff(change: 1 | -1): void {
    this.inBackoff += change;
    if (change > 0) this.startWaiting();
  }

  /** Whether the budget allows a hedge now. If not, it calls `askAgain` shortly. */
  mayHedge(askAgain: () => void): boolean {
    if (this.running <= FREE_HEDGES) return true;
    if (this.hedges >= 1) {
      this.hedges--;
      return true;
    }
    this.postponed.push(askAgain);
    this.hedgeTimer ??= this.clock.after(CLIENT_MS.hedgeRetry, () => {
      this.hedgeTimer = undefined;
      for (const ask of this.postponed.splice(0)) ask();
    });
    return false;
  }

  private hasRoom(): boolean {
    const places =
      this.window + Math.min(this.inBackoff, this.window < MAX_WINDOW ? MAX_IN_BACKOFF_WHEN_SLOWED : MAX_IN_BACKOFF);
    return this.running < places && this.runningBytes < MAX_RUNNING_BYTES;
  }

  private start(request: Paced): void {
    this.running++;
    this.runningBytes += request.bytes;
    request.hasStarted = true;
    request.start();
  }

  private startWaiting(): void {
    // A request can end as it starts, and a long queue of those would overflow the stack.
    if (this.isStarting) return;
    this.isStarting = true;
    while (this.queue.length > 0 && this.hasRoom()) {
      const request = this.next();
      if (request.isWanted()) this.start(request);
    }
    this.isStarting = false;
  }

  private next(): Paced {
    const request = this.queue.shift() as Paced;
    this.waitingBytes -= request.bytes;
    return request;
  }
}
