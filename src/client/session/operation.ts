import type { Timer } from "../../base/clock.js";
import { isTransient, RingletError } from "../../base/errors.js";
import { CLIENT_MS } from "../../base/timings.js";
import { Failover } from "../../forwarding/failover.js";
import { holdersOf, type PeerId, type Range, rangeAt, type Table, tableAt } from "../../ring/cluster-map.js";
import type { Key } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import { readiest, STALLED } from "../../transport/links.js";
import { blame } from "./blame.js";
import type { Paced } from "./pacer.js";
import type { Cancellable } from "./scope.js";
import type { Session } from "./session.js";

/** What an operation needs only once an attempt has failed or lagged. */
interface Trouble {
  readonly deadline: Timer;
  firstFailureAt: number | undefined;
  lastError: RingletError | undefined;
  backoff: Timer | undefined;
  backoffMs: number;
}

/** Gives an operation's result in its place, if its table turns out to have been dropped. An object spares a closure. */
export type Restart<Result> = (() => Promise<Result>) | { dispatch(): Promise<Result> };

/**
 * One request as its origin sees it. It waits for its turn in the pacer, and then fails over under one deadline. When
 * every peer has been tried, it backs off and goes round again.
 */
export abstract class Operation<Reply, Result> extends Failover<Reply, Result> implements Paced, Cancellable {
  readonly writes: boolean = false;
  bytes = 0;
  queuedAt = 0;
  hasStarted = false;
  /** In a strong table only a range's owner can serve a request, and any other replica would forward it. */
  protected readonly needsOwner: boolean = false;
  /** By the map of the latest attempt. */
  protected range!: Range;
  protected resolve!: (result: Result | Promise<Result>) => void;

  private trouble: Trouble | undefined = undefined;
  private restart!: Restart<Result>;
  private rejectAsItIs!: (error: unknown) => void;
  /** For its errors, where they go straight to a user. */
  private table: string | undefined = undefined;
  private key: Key | undefined = undefined;

  constructor(
    protected readonly session: Session,
    readonly position: Position,
  ) {
    super();
  }

  run(restart: Restart<Result>, table?: string, key?: Key): Promise<Result> {
    this.restart = restart;
    this.table = table;
    this.key = key;
    return new Promise((resolve, reject) => {
      const { scope, connection, pacer } = this.session;
      scope?.check();
      connection.begin();
      this.resolve = resolve;
      this.rejectAsItIs = reject;
      scope?.enter(this);
      pacer.enter(this);
    });
  }

  start(): void {
    this.attempt();
  }

  turnAway(error: RingletError): void {
    if (this.finished) return;
    this.finished = true;
    this.session.scope?.leave(this);
    this.session.connection.end();
    this.reject(error);
  }

  get lastError(): RingletError | undefined {
    return this.trouble?.lastError;
  }

  isWanted(): boolean {
    const failure = this.session.scope?.poll();
    if (failure) this.turnAway(failure);
    return !this.finished;
  }

  cancel(error: RingletError): void {
    if (!this.hasStarted) this.turnAway(error);
    else if (!this.finished) this.abandon(error);
  }

  protected reject(error: unknown): void {
    const { table, key } = this;
    if (key === undefined) this.rejectAsItIs(error);
    else this.resolve(blame(error, { table, key }));
  }

  protected override attempt(): void {
    try {
      const table = tableAt(this.session.map, this.position);
      if (!table) this.startOver();
      else {
        this.range = this.rangeIn(table);
        super.attempt();
      }
    } catch (error) {
      this.abandon(error);
    }
  }

  protected rangeIn(table: Table): Range {
    return rangeAt(table, this.position);
  }

  /** A holder of the range if possible, or else any peer, which will forward. */
  protected choose(): PeerId | undefined {
    const { tried } = this;
    const { links, direct, peers } = this.session.connection;
    const holders = direct ? holdersOf(this.range) : [];
    const owner = this.needsOwner
      ? holders.find((peer) => !tried?.includes(peer) && links.readiness(peer) < STALLED)
      : undefined;
    return owner ?? readiest(holders, tried, links) ?? readiest(peers, tried, links);
  }

  protected override retry(error: RingletError, from: PeerId): void {
    const trouble = this.troubled();
    trouble.lastError = error;
    this.session.connection.log.attemptFailed(from, error);
    if (error.code === "stale-map") this.session.connection.refreshSoon(from);
    else trouble.firstFailureAt ??= this.session.clock.elapsed();
    if (error.code === "overloaded") {
      this.session.pacer.slowDown();
      trouble.backoffMs = Math.max(trouble.backoffMs, CLIENT_MS.firstBusyBackoff);
      this.backOff(this.needsOwner ? "afresh" : "elsewhere");
    } else if (!trouble.backoff) this.attempt();
  }

  protected override hedge(slowPeer: PeerId): void {
    if (this.troubled().backoff) return;
    const { links, pacer } = this.session;
    if (links.isStalled(slowPeer) || pacer.mayHedge(() => this.slow(slowPeer))) this.attempt();
  }

  protected exhausted(): void {
    this.backOff("afresh");
  }

  /** Sends a changed request, for which no peer counts as tried. */
  protected again(): void {
    if (this.trouble) this.tried = [];
    this.attempt();
  }

  /** A waiter whose replies go unheard once `isCurrent` stops holding. */
  protected waiterWhile(isCurrent: () => boolean): Waiter<Reply> {
    return {
      reply: (reply) => (isCurrent() ? this.reply(reply) : this.ignoreReply()),
      fail: (error, from) => this.fail(error, from),
      slow: (from) => isCurrent() && this.slow(from),
    };
  }

  protected ignoreReply(): void {
    this.inFlight--;
    // The unheard reply may say that its attempt was stored, so no later failure may say that none was.
    this.inDoubt = true;
  }

  /** The owner has committed this failure as the request's result, so no other attempt can still succeed. */
  protected failForCertain(error: RingletError): void {
    this.end(error);
    this.reject(error);
  }

  protected override giveUp(error: RingletError): void {
    // Users never see `stale-map`, and a read is never in doubt. `abandon` restores the doubt about a write.
    const isVague = error.code === "outcome-unknown" || error.code === "stale-map";
    // The error given may be shared by many requests, so its stack would say nothing of this one.
    this.abandon(new RingletError(isVague ? "unavailable" : error.code, error.message));
  }

  protected override end(failure?: unknown): void {
    super.end();
    const { session, trouble } = this;
    trouble?.deadline.cancel();
    trouble?.backoff?.cancel();
    if (trouble?.backoff) session.pacer.countBackoff(-1);
    this.onEnd();
    const { scope } = session;
    scope?.leave(this);
    if (scope && this.writes && (failure === undefined || this.mayHaveHappened)) scope.noteWrite();
    // One caller's impatience says nothing of the cluster, and must not turn the requests of others away.
    const isUnserved = failure instanceof RingletError && isTransient(failure) && failure !== scope?.failure;
    session.pacer.leave(this, !isUnserved);
    session.connection.end();
  }

  protected onEnd(): void {}

  /** The table was dropped, and with it any effect of earlier attempts. Another may have its name by now. */
  private startOver(): void {
    // Or else the token has lost the table, which the map then hides. To begin again could then apply a write twice.
    if (this.mayHaveHappened && this.session.topology.limitedTo) {
      throw new RingletError("unavailable", "The table was dropped, or this token may no longer use it");
    }
    const { restart } = this;
    this.resolve(typeof restart === "function" ? restart() : restart.dispatch());
    this.end();
  }

  private backOff(then: "afresh" | "elsewhere"): void {
    // No attempt has failed and some are only slow, so asking the same peers again would just add to their load.
    if (this.inFlight > 0 && this.trouble?.lastError === undefined) return;
    const refusal = this.session.connection.refusal();
    if (refusal) {
      this.giveUp(refusal);
      return;
    }
    const { clock, options, pacer } = this.session;
    const trouble = this.troubled();
    if (trouble.lastError === undefined) trouble.firstFailureAt ??= clock.elapsed();
    if (clock.elapsed() - (trouble.firstFailureAt ?? Number.POSITIVE_INFINITY) >= options.retryMs) {
      if (this.inFlight === 0) this.giveUp(trouble.lastError ?? this.session.connection.unreachable());
      return;
    }
    if (trouble.backoff) return;
    trouble.backoff = clock.after(trouble.backoffMs * (0.5 + options.random()), () => {
      trouble.backoff = undefined;
      pacer.countBackoff(-1);
      const limitMs = trouble.lastError?.code === "overloaded" ? CLIENT_MS.maxBusyBackoff : CLIENT_MS.maxBackoff;
      trouble.backoffMs = Math.min(trouble.backoffMs * 2, limitMs);
      if (then === "afresh") this.again();
      else this.attempt();
    });
    pacer.countBackoff(1);
  }

  private troubled(): Trouble {
    const { clock, options, scope } = this.session;
    const timeoutMs = Math.max(options.timeoutMs, scope?.timeoutMs ?? 0);
    this.trouble ??= {
      deadline: clock.after(timeoutMs, () => {
        const cause = this.trouble?.lastError?.message ?? 'See "ringlet status"';
        this.giveUp(new RingletError("unavailable", `No answer in ${timeoutMs} ms. ${cause}`));
      }),
      firstFailureAt: undefined,
      lastError: undefined,
      backoff: undefined,
      backoffMs: CLIENT_MS.firstBackoff,
    };
    return this.trouble;
  }
}
