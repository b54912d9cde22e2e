import { RingletError } from "../../base/errors.js";
import { Stamper } from "../../model/stamp.js";
import type { Call } from "../../transport/call.js";
import { ClusterView, type SessionOptions } from "./cluster-view.js";
import { Pacer } from "./pacer.js";
import type { Scope } from "./scope.js";
import { Subscriber } from "./subscriber.js";
import { Turns } from "./turns.js";

export type { SessionOptions };

/** What a client's calls share while they are under way, and the count of them that `close` waits for. */
export class Connection extends ClusterView {
  readonly stamper: Stamper;
  readonly pacer: Pacer;
  readonly subscriber: Subscriber;
  /** Of `update`, by table and key. */
  readonly updates: Turns;
  closed = false;
  /** The stamp times of the changes to strong tables that are still awaited, oldest first. */
  readonly unsettled = new Set<number>();
  /** Called as `close` begins, which then waits for the requests that they make. */
  readonly closeListeners = new Set<() => void>();

  private busy = 0;
  private hasBegun = false;
  private readonly idleListeners: (() => void)[] = [];

  private constructor(options: SessionOptions) {
    super(options);
    this.stamper = new Stamper(options.clock, options.random);
    this.pacer = new Pacer(this.clock, options.timeoutMs);
    this.updates = new Turns(this.clock, options.timeoutMs);
    this.subscriber = new Subscriber(this.clock, this.links, this.endpoint.handlers);
  }

  static async open(options: SessionOptions): Promise<Connection> {
    const connection = new Connection(options);
    await connection.refresh().catch(async (error: unknown) => {
      await connection.close();
      throw error;
    });
    return connection;
  }

  /** An owner remembers each change to spot its retries. None stamped up to this time is awaited, so it may forget those. */
  settledThrough(): number {
    return (this.unsettled.values().next().value ?? 1) - 1;
  }

  /** Asks any one peer, moving on to the next if it fails. The call must be safe to repeat. */
  ask<Request, Reply>(call: Call<Request, Reply>, request: Request, scope: Scope | undefined): Promise<Reply> {
    return this.track(() => this.askAny(call, request, scope));
  }

  /** Whether it is closed and the calls made before that have ended, so that no request may begin. */
  get isSpent(): boolean {
    return this.closed && this.busy === 0;
  }

  /** Every call of a user's passes here. The requests that it goes on to make do not, so that `close` lets it finish. */
  checkOpen(): void {
    if (this.closed) throw new RingletError("invalid", "This connection was closed: connect again");
  }

  /** Runs a user's call of several requests. `work` begins at once, and so can copy the call's arguments. */
  async accept<T>(work: () => T | Promise<T>): Promise<T> {
    this.checkOpen();
    this.busy++;
    try {
      return await work();
    } finally {
      this.end();
    }
  }

  /** Counts a request that `close` must wait for, until `end`. */
  begin(): void {
    if (this.isSpent) this.checkOpen();
    this.busy++;
    this.links.dialsAhead = this.hasBegun || !this.options.mayBeBrief;
    this.hasBegun = true;
  }

  end(): void {
    if (--this.busy === 0) for (const listener of this.idleListeners.splice(0)) listener();
  }

  async track<T>(work: () => Promise<T>): Promise<T> {
    this.begin();
    try {
      return await work();
    } finally {
      this.end();
    }
  }

  /** Lets the calls under way finish, and refuses new ones. */
  async close(): Promise<void> {
    for (const listener of this.closeListeners) listener();
    this.closed = true;
    if (this.busy > 0) await new Promise<void>((resolve) => this.idleListeners.push(resolve));
    this.clock.stop();
    this.links.close();
    this.options.network.close?.();
  }
}
