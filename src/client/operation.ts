import type { Timer } from "../base/clock.js";
import { doubtful, hasCode, isTransient, RingletError, toRingletError } from "../base/errors.js";
import { type PeerId, type Range, rangeAt, type Table, tableNamed } from "../ring/cluster-map.js";
import { type Position, positionOf } from "../ring/position.js";
import type { Waiter } from "../transport/link.js";
import type { Session } from "./session.js";

const FIRST_BACKOFF_MS = 2;
const MAX_BACKOFF_MS = 100;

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
export abstract class Operation<Reply, Result> {
  protected table!: Table;
  protected position: Position = "";
  /** An attempt that got no clear answer may have been accepted. */
  protected inDoubt = false;
  /** Attempts still to be heard from. */
  protected inFlight = 0;

  private trouble: Trouble | undefined;
  private finished = false;
  private lookedForTable = false;
  private resolve!: (result: Result) => void;
  private reject!: (error: unknown) => void;

  constructor(
    protected readonly session: Session,
    private readonly tableName: string,
    protected readonly key: string,
  ) {}

  /** Whether an attempt changes anything. A read that fails is never in doubt. */
  protected abstract get writes(): boolean;
  /** Runs before each attempt, and may refuse the request by throwing. */
  protected prepare?(range: Range): void;
  protected abstract send(peer: PeerId): void;
  /** Ends in `finish` or `again`, or throws. */
  protected abstract handle(reply: Reply): void;

  run(): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.session.begin();
      this.resolve = resolve;
      this.reject = reject;
      this.attempt();
    });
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
    if (!trouble.backoff) this.attempt();
  }

  slow(from: PeerId): void {
    if (!this.finished && !this.passOver(from).backoff) this.attempt();
  }

  /** A waiter whose replies go unheard once `isCurrent` stops holding. */
  protected waiterWhile(isCurrent: () => boolean): Waiter<Reply> {
    const ignore = (): void => void this.inFlight--;
    return {
      reply: (reply) => (isCurrent() ? this.reply(reply) : ignore()),
      fail: (error, from) => this.fail(error, from),
      slow: (from) => isCurrent() && this.slow(from),
    };
  }

  protected choose(range: Range, tried: readonly PeerId[] | undefined): PeerId | undefined {
    return this.session.choose(range, tried);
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

  private attempt(): void {
    try {
      const table = tableNamed(this.session.map, this.tableName);
      if (table.id !== this.table?.id) this.position = positionOf(table.id, this.key);
      this.table = table;
      const range = rangeAt(table, this.position);
      const peer = this.choose(range, this.trouble?.tried);
      if (peer === undefined) this.backOff();
      else {
        this.prepare?.(range);
        this.trouble?.tried.push(peer);
        this.inFlight++;
        this.send(peer);
      }
    } catch (error) {
      if (hasCode(error, "no-such-table") && !this.lookedForTable) this.lookForTable();
      else this.abandon(error);
    }
  }

  /** The table may be newer than this client's map. */
  private lookForTable(): void {
    this.lookedForTable = true;
    this.session.refreshAnew().then(
      () => this.finished || this.attempt(),
      (error: unknown) => this.finished || this.giveUp(toRingletError(error)),
    );
  }

  private backOff(): void {
    // With every peer asked, those still thinking are the best hope.
    if (this.inFlight > 0 && this.trouble?.lastError === undefined) return;
    const { clock, options } = this.session;
    const trouble = this.troubled();
    if (trouble.lastError === undefined) trouble.firstFailureAt ??= clock.elapsed();
    if (clock.elapsed() - (trouble.firstFailureAt ?? Number.POSITIVE_INFINITY) >= options.retryMs) {
      if (this.inFlight === 0) this.giveUp(trouble.lastError ?? this.session.unreachable());
      return;
    }
    trouble.backoff ??= clock.after(trouble.backoffMs * (0.5 + options.random()), () => {
      trouble.backoff = undefined;
      trouble.backoffMs = Math.min(trouble.backoffMs * 2, MAX_BACKOFF_MS);
      this.again();
    });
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

  private abandon(error: unknown): void {
    this.settle();
    const mayHaveHappened = this.writes && (this.inDoubt || this.inFlight > 0);
    this.reject(mayHaveHappened ? doubtful(toRingletError(error)) : error);
  }

  private settle(): void {
    this.finished = true;
    this.trouble?.deadline.cancel();
    this.trouble?.backoff?.cancel();
    this.session.end();
  }
}
