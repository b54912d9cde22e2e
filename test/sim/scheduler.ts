import type { Clock, Timer } from "../../src/base/clock.js";

interface Event {
  at: number;
  order: number;
  action: (() => void) | undefined;
}

interface Wait {
  condition(): boolean;
  deadline: number;
  what: string;
  resolve(): void;
  reject(error: unknown): void;
}

const START_OF_TIME = Date.UTC(2030, 0, 1);
/** The waits between a peer's occasional chores, such as purging and resizing, are at least this long. */
const CHORE_MS = 9000;
const comesFirst = (a: Event, b: Event) => a.at < b.at || (a.at === b.at && a.order < b.order);

/** What the simulated disk and network fail with. Any other error without a code is a bug. */
export class Mishap extends Error {}

/** Simulated time: a heap of events, run in order with every promise settled in between. */
export class Scheduler {
  time = 0;
  /** Events run so far. Two runs of one seed agree on it. */
  steps = 0;
  private heap: Event[] = [];
  private order = 0;
  private waits: Wait[] = [];
  private running = false;

  after(delayMs: number, action: () => void): Timer {
    const event: Event = { at: this.time + Math.max(0, delayMs), order: this.order++, action };
    const { heap } = this;
    let at = heap.length;
    for (; at > 0 && comesFirst(event, heap[(at - 1) >> 1]); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = event;
    return {
      cancel() {
        event.action = undefined;
      },
    };
  }

  async advance(durationMs: number) {
    let done = false;
    this.after(durationMs, () => {
      done = true;
    });
    await this.until(() => done, durationMs + 1);
  }

  /**
   * Runs until the condition holds, which is checked after every event. Throws if it takes over `limitMs`.
   * Several callers may wait at once, and one loop serves them all.
   */
  until(condition: () => boolean, limitMs = 60_000, what = String(condition)): Promise<void> {
    return new Promise((resolve, reject) => {
      this.waits.push({ condition, deadline: this.time + limitMs, what, resolve, reject });
      if (!this.running) setImmediate(this.step);
      this.running = true;
    });
  }

  private step = () => {
    try {
      // Most timers are cancelled, and need no turn of their own.
      while (this.heap.length > 0 && !this.heap[0].action) this.takeFirst();
      const over = this.waits.find(({ condition, deadline }) => condition() || !(this.heap[0]?.at <= deadline));
      if (over) {
        this.waits.splice(this.waits.indexOf(over), 1);
        if (over.condition()) over.resolve();
        else over.reject(new Error(`Simulated time ran out at ${Math.round(over.deadline)} ms: ${over.what}`));
      } else if (this.waits.length > 0) this.runNext();
      else {
        this.running = false;
        return;
      }
    } catch (error) {
      for (const { reject } of this.waits.splice(0)) reject(error);
    }
    // A tick queued from a microtask runs once no microtask is left, and costs far less than setImmediate.
    if (this.steps % 4096 === 0) setImmediate(this.step);
    else Promise.resolve().then(this.tickThenStep);
  };

  private tickThenStep = () => process.nextTick(this.step);

  /** Runs until the promise settles, and passes on its result. */
  async finish<T>(promise: Promise<T>, limitMs = 60_000): Promise<T> {
    let settled = false;
    const settle = () => {
      settled = true;
    };
    promise.then(settle, settle);
    await this.until(() => settled, limitMs, "a promise to settle");
    return promise;
  }

  private runNext() {
    const { at, action } = this.takeFirst();
    this.time = at;
    this.steps++;
    action?.();
  }

  private takeFirst() {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop() as Event;
    if (heap.length > 0) {
      let at = 0;
      for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
        if (child + 1 < heap.length && comesFirst(heap[child + 1], heap[child])) child++;
        if (!comesFirst(heap[child], last)) break;
        heap[at] = heap[child];
      }
      heap[at] = last;
    }
    return first;
  }
}

/** One run of one process. All that happens to it goes through `after`, so it can be frozen or killed. */
export class SimProcess implements Clock {
  /** Added to wall time. */
  skewMs = 0;
  /** Long timers fire this many times sooner, which no promise may depend on. */
  haste = 1;
  /** Timers fire on multiples of this, so that those of several callers fall in one turn. */
  grainMs = 0;
  alive = true;
  /** The longest that one event has held the thread. */
  longestBlockMs = 0;
  private blockedUntil = 0;
  /** Events that came while the thread was held. */
  private waiting: (() => void)[] = [];
  private held: (() => void)[] | undefined;
  private killListeners: (() => void)[] = [];

  constructor(
    readonly scheduler: Scheduler,
    readonly name: string,
  ) {}

  now() {
    return START_OF_TIME + Math.floor(this.scheduler.time + this.skewMs);
  }

  elapsed() {
    return Math.max(this.scheduler.time, this.blockedUntil);
  }

  /** Holds the thread, as a synchronous read of a slow disk does. */
  block(durationMs: number) {
    if (durationMs === 0) return;
    this.blockedUntil = this.elapsed() + durationMs;
    this.longestBlockMs = Math.max(this.longestBlockMs, this.blockedUntil - this.scheduler.time);
  }

  after(delayMs: number, action: () => void): Timer {
    let cancelled = false;
    let waitMs = delayMs >= CHORE_MS ? delayMs / this.haste : delayMs;
    if (this.grainMs > 0) waitMs += this.grainMs - ((this.scheduler.time + waitMs) % this.grainMs);
    const timer = this.scheduler.after(waitMs, () => this.run(() => cancelled || action()));
    return {
      cancel() {
        cancelled = true;
        timer.cancel();
      },
    };
  }

  soon(action: () => void) {
    this.scheduler.after(0, () => this.run(action));
  }

  /** Runs now, or on thawing, or never. */
  run(action: () => void) {
    if (!this.alive) return;
    if (this.held) this.held.push(action);
    else if (this.waiting.length === 0 && this.blockedUntil <= this.scheduler.time) action();
    else if (this.waiting.push(action) === 1) this.resume();
  }

  /** Runs the waiting events in order, each once the thread is free. */
  private resume() {
    this.scheduler.after(this.blockedUntil - this.scheduler.time, () => {
      if (!this.alive) return;
      const action = this.waiting[0];
      if (this.held) this.held.push(action);
      else action();
      this.waiting.shift();
      if (this.waiting.length > 0) this.resume();
    });
  }

  freeze() {
    this.held ??= [];
  }

  /** Stays frozen to new events until the held ones have run, so that their order is kept. */
  thaw() {
    const { held } = this;
    if (!held || this.thawing) return;
    this.thawing = true;
    const release = () => {
      const action = held.shift();
      if (action && this.alive) {
        this.scheduler.after(0, release);
        action();
      } else {
        this.held = undefined;
        this.thawing = false;
      }
    };
    this.scheduler.after(0, release);
  }

  private thawing = false;

  onKill(listener: () => void) {
    this.killListeners.push(listener);
  }

  kill() {
    this.alive = false;
    for (const listener of this.killListeners.splice(0)) listener();
  }
}
