import type { Timer } from "../../base/clock.js";
import { doubtful, isTransient, RingletError, toRingletError } from "../../base/errors.js";
import { type PeerId, type Range, rangeAt, type Table, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/link.js";
import type { Paced } from "./pacer.js";
import type { Session } from "./session.js";

const FIRST_BACKOFF_MS = 2;
const MAX_BACKOFF_MS = 100;
/** After `overloaded`, when every further attempt adds to the cause. */
const FIRST_BUSY_BACKOFF_MS = 20;
const MAX_BUSY_BACKOFF_MS = 500;

/** What an operation needs only once an attempt has failed or lagged. */
interface Trouble {
  readonly deadline: Timer;
  /** The peers asked since the last backoff. */
  tried: PeerId[];
  firstFailureAt: number | undefined;
  lastError: RingletError | undefined;
  backoff: Timer | undefined;
  backoffMs: number;
}

/**
 * One request as its origin sees it. It goes to the readiest owner, and to another whenever one fails or lags,
 * always as the same operation and under one deadline.
 */
export abstract class Operation<Reply, Result> implements Paced {
  bytes = 0;
  queuedAt = 0;
  /** Whether only the first replica that answers can serve it, as in a strong table. Any other would forward. */
  protected readonly needsOwner: boolean = false;
  /** An attempt that got no clear answer may have been accepted. */
  protected inDoubt = false;
  /** Attempts still to be heard from. */
  protected inFlight = 0;
  protected finished = false;

  private trouble: Trouble | undefined;
  private restart!: () => Promise<Result>;
  private resolve!: (result: Result | Promise<Result>) => void;
  private reject!: (error: unknown) => void;

  constructor(
    protected readonly session: Session,
    protected readonly position: Position,
  ) {}

  /** Whether an attempt changes anything. A read that fails is never in doubt. */
  abstract get writes(): boolean;
  protected abstract send(peer: PeerId, range: Range): void;
  /** Ends in `finish` or `again`, or throws. */
  protected abstract handle(reply: Reply): void;

  protected onSettled(): void {}

  run(restart: () => Promise<Result>): Promise<Result> {
    this.restart = restart;
    return new Promise((resolve, reject) => {
      this.session.begin();
      this.resolve = resolve;
      this.reject = reject;
      this.session.pacer.enter(this);
    });
  }

  start(): void {
    this.attempt();
  }

  turnAway(error: RingletError): void {
    this.session.end();
    this.reject(error);
  }

  reply(reply: Reply): void {
    this.inFlight--;
    if (this.finished) return;
    try {
      this.handle(reply);
    } catch (error) {
      this.abandon(error);
    }
  }

  fail(error: RingletError, from: PeerId): void {
    this.inFlight--;
    if (this.finished) return;
    this.inDoubt ||= error.code === "outcome-unknown";
    if (!isTransient(error)) {
      this.giveUp(error);
      return;
    }
    const trouble = this.passOver(from);
    trouble.lastError = error;
    if (error.code === "stale-map") this.session.refreshSoon(from);
    else trouble.firstFailureAt ??= this.session.clock.elapsed();
    if (error.code === "overloaded") {
      this.session.pacer.slowDown();
      trouble.backoffMs = Math.max(trouble.backoffMs, FIRST_BUSY_BACKOFF_MS);
      this.backOff(this.needsOwner ? "afresh" : "elsewhere");
    } else if (!trouble.backoff) this.attempt();
  }

  slow(from: PeerId): void {
    if (this.finished || this.passOver(from).backoff) return;
    const { links, pacer } = this.session;
    if (links.isStalled(from) || pacer.mayHedge(() => this.slow(from))) this.attempt();
  }

  /** A waiter whose replies go unheard once `isCurrent` stops holding. */
  protected waiterWhile(isCurrent: () => boolean): Waiter<Reply> {
    const ignore = (): void => {
      this.inFlight--;
      // The reply may say that the attempt was stored.
      this.inDoubt = true;
    };
    return {
      reply: (reply) => (isCurrent() ? this.reply(reply) : ignore()),
      fail: (error, from) => this.fail(error, from),
      slow: (from) => isCurrent() && this.slow(from),
    };
  }

  protected get mayHaveHappened(): boolean {
    return this.writes && (this.inDoubt || this.inFlight > 0);
  }

  protected rangeIn(table: Table): Range {
    return rangeAt(table, this.position);
  }

  protected finish(result: Result): void {
    this.settle();
    this.resolve(result);
  }

  /** Sends a changed request, for which no peer counts as tried. */
  protected again(): void {
    if (this.trouble) this.trouble.tried = [];
    this.attempt();
  }

  /** For a failure that the owner has committed, so that no attempt can still succeed. */
  protected failForCertain(error: RingletError): void {
    this.settle();
    this.reject(error);
  }

  private attempt(): void {
    try {
      const table = tableAt(this.session.map, this.position);
      if (!table) {
        this.startOver();
        return;
      }
      const range = this.rangeIn(table);
      const peer = this.session.choose(range, this.trouble?.tried, this.needsOwner);
      if (peer === undefined) this.backOff("afresh");
      else {
        this.trouble?.tried.push(peer);
        this.inFlight++;
        this.send(peer, range);
      }
    } catch (error) {
      this.abandon(error);
    }
  }

  /** The table was dropped, and with it any effect of earlier attempts. Another may have its name by now. */
  private startOver(): void {
    this.resolve(this.restart());
    this.settle();
  }

  private backOff(then: "afresh" | "elsewhere"): void {
    // With every peer asked, those still thinking are the best hope.
    if (this.inFlight > 0 && this.trouble?.lastError === undefined) return;
    const refusal = this.session.refusal();
    if (refusal) {
      this.giveUp(refusal);
      return;
    }
    const { clock, options, pacer } = this.session;
    const trouble = this.troubled();
    if (trouble.lastError === undefined) trouble.firstFailureAt ??= clock.elapsed();
    if (clock.elapsed() - (trouble.firstFailureAt ?? Number.POSITIVE_INFINITY) >= options.retryMs) {
      if (this.inFlight === 0) this.giveUp(trouble.lastError ?? this.session.unreachable());
      return;
    }
    if (trouble.backoff) return;
    trouble.backoff = clock.after(trouble.backoffMs * (0.5 + options.random()), () => {
      trouble.backoff = undefined;
      pacer.rest(-1);
      const limitMs = trouble.lastError?.code === "overloaded" ? MAX_BUSY_BACKOFF_MS : MAX_BACKOFF_MS;
      trouble.backoffMs = Math.min(trouble.backoffMs * 2, limitMs);
      if (then === "afresh") this.again();
      else this.attempt();
    });
    pacer.rest(1);
  }

  private passOver(peer: PeerId): Trouble {
    const trouble = this.troubled();
    if (!trouble.tried.includes(peer)) trouble.tried.push(peer);
    return trouble;
  }

  private troubled(): Trouble {
    const { clock, options } = this.session;
    this.trouble ??= {
      deadline: clock.after(options.timeoutMs, () => {
        const cause = this.trouble?.lastError?.message ?? 'See "ringlet status"';
        this.giveUp(new RingletError("unavailable", `No answer in ${options.timeoutMs} ms. ${cause}`));
      }),
      tried: [],
      firstFailureAt: undefined,
      lastError: undefined,
      backoff: undefined,
      backoffMs: FIRST_BACKOFF_MS,
    };
    return this.trouble;
  }

  private giveUp(error: RingletError): void {
    const isVague = error.code === "outcome-unknown" || error.code === "stale-map";
    // A fresh error, since the one given may be shared by many requests and its stack says nothing of this one.
    this.abandon(new RingletError(isVague ? "unavailable" : error.code, error.message));
  }

  protected abandon(error: unknown): void {
    this.settle(!(error instanceof RingletError && isTransient(error)));
    this.reject(this.mayHaveHappened ? doubtful(toRingletError(error)) : error);
  }

  private settle(wasServed = true): void {
    const { session, trouble } = this;
    this.finished = true;
    trouble?.deadline.cancel();
    trouble?.backoff?.cancel();
    if (trouble?.backoff) session.pacer.rest(-1);
    this.onSettled();
    session.pacer.leave(this, wasServed);
    session.end();
  }
}
