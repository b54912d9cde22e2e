import type { StoppableClock } from "../../base/clock.js";
import { hasCode, RingletError } from "../../base/errors.js";
import type { Stamper } from "../../model/stamp.js";
import type { Topology } from "../../protocol/topology.js";
import type { ClusterMap } from "../../ring/cluster-map.js";
import type { Call } from "../../transport/call.js";
import type { Links } from "../../transport/links.js";
import { Connection, type SessionOptions } from "./connection.js";
import type { Pacer } from "./pacer.js";
import type { Scope } from "./scope.js";
import type { Turns } from "./turns.js";

export type { SessionOptions };

/** Throws to refuse a call before it is sent. */
type Check = <Request>(call: Call<Request, unknown>, request: Request) => void;

/**
 * A connection as a call sees it. A call with a signal or a timeout gets a session of its own, with a scope. So every
 * request that it goes on to make ends with it, and the code in between need pass nothing on.
 */
export class Session {
  readonly options: SessionOptions;
  readonly clock: StoppableClock;
  readonly links: Links;
  readonly stamper: Stamper;
  readonly pacer: Pacer;
  readonly updates: Turns;
  readonly unsettled: Set<number>;

  private constructor(
    readonly connection: Connection,
    readonly scope: Scope | undefined,
    private readonly check?: Check,
  ) {
    this.options = connection.options;
    this.clock = connection.clock;
    this.links = connection.links;
    this.stamper = connection.stamper;
    this.pacer = connection.pacer;
    this.updates = connection.updates;
    this.unsettled = connection.unsettled;
  }

  static async open(options: SessionOptions): Promise<Session> {
    return new Session(await Connection.open(options), undefined);
  }

  within(scope: Scope | undefined): Session {
    return new Session(this.connection, scope, this.check);
  }

  /** For a gateway, whose callers share a connection. `check` sees what they `ask`, which includes every order. */
  checkedBy(check: Check): Session {
    return new Session(this.connection, this.scope, check);
  }

  /** Asks any one peer, moving on to the next if it fails. The call must be safe to repeat. */
  ask<Request, Reply>(call: Call<Request, Reply>, request: Request): Promise<Reply> {
    try {
      this.check?.(call, request);
    } catch (error) {
      return Promise.reject(error);
    }
    return this.connection.ask(call, request, this.scope);
  }

  /** As `ask`, for a call that changes the map and answers with the new one. */
  async change<Request>(call: Call<Request, Topology>, request: Request): Promise<void> {
    this.scope?.check();
    this.scope?.noteWrite();
    this.connection.learn(await this.ask(call, request));
  }

  /** As `ask`, for a call that changes nothing, and so is never in doubt. */
  view<Reply>(call: Call<void, Reply>): Promise<Reply> {
    return this.ask(call, undefined).catch((error: unknown) => {
      throw hasCode(error, "outcome-unknown") ? new RingletError("unavailable", error.message) : error;
    });
  }

  /** Fetches the map, and never by a fetch that began before this call. */
  async refreshAnew(): Promise<void> {
    this.scope?.check();
    await this.connection.refreshAnew();
  }

  latestMap(): Promise<ClusterMap> {
    return this.track(() => this.refreshAnew()).then(() => this.map);
  }

  // The rest is the connection's, and is described there.

  get topology(): Topology {
    return this.connection.topology;
  }

  get map(): ClusterMap {
    return this.connection.map;
  }

  get closed(): boolean {
    return this.connection.closed;
  }

  get isSpent(): boolean {
    return this.connection.isSpent;
  }

  settledThrough(): number {
    return this.connection.settledThrough();
  }

  checkOpen(): void {
    this.connection.checkOpen();
  }

  accept<T>(work: () => T | Promise<T>): Promise<T> {
    return this.connection.accept(work);
  }

  track<T>(work: () => Promise<T>): Promise<T> {
    return this.connection.track(work);
  }

  close(): Promise<void> {
    return this.connection.close();
  }
}
