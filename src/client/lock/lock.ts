import type { Timer } from "../../base/clock.js";
import { RingletError } from "../../base/errors.js";
import type { Session } from "../session/session.js";
import type { Lease } from "./lease.js";

/** A lock that is held, and renews itself until it is released or lost. */
export interface Lock {
  /** Higher than that of every earlier holder of this lock, whatever clocks do. */
  readonly fence: number;
  /** Fires before another holder can get the lock, so long as clocks run at about the same speed. */
  readonly signal: AbortSignal;
  /** Fires `signal` and frees the lock. It never rejects: out of the cluster's reach, the lock lapses after its ttl. */
  release(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export interface Grant {
  readonly lease: Lease;
  readonly fence: number;
  /** When the request that won it was sent. The peers count the ttl from some later moment. */
  readonly askedAt: number;
}

/** The last tenth of the ttl allows for a timer that fires late, and for clocks that run at different speeds. */
export function trustedMs({ ttlMs }: Pick<Lease, "ttlMs">): number {
  return 0.9 * ttlMs;
}

export class HeldLock implements Lock {
  readonly fence: number;
  private readonly lease: Lease;
  private readonly controller = new AbortController();
  private trustedUntil = Number.POSITIVE_INFINITY;
  private timers: Timer[] = [];
  private released: Promise<void> | undefined = undefined;

  constructor(
    private readonly session: Session,
    { lease, fence, askedAt }: Grant,
  ) {
    this.lease = lease;
    this.fence = fence;
    session.connection.closeListeners.add(this.release);
    this.holdFrom(askedAt);
  }

  /** After a pause, the caller's code may run before an overdue timer does. So this looks at the clock too. */
  get signal(): AbortSignal {
    if (this.session.clock.elapsed() >= this.trustedUntil) this.lapse();
    return this.controller.signal;
  }

  readonly release = (): Promise<void> => this.end(new RingletError("condition-failed", "The lock was released"));

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  private holdFrom(askedAt: number): void {
    const { clock } = this.session;
    const at = (time: number, act: () => void): Timer => clock.after(Math.max(0, time - clock.elapsed()), act);
    this.trustedUntil = askedAt + trustedMs(this.lease);
    for (const timer of this.timers) timer.cancel();
    this.timers = [at(this.trustedUntil, () => this.lapse()), at(askedAt + this.lease.ttlMs / 3, () => this.renew())];
  }

  private renew(): void {
    const { session, lease } = this;
    const askedAt = session.clock.elapsed();
    if (this.signal.aborted) return;
    lease.renew(session).then(
      (isHeld) => {
        if (this.signal.aborted) return;
        if (isHeld) this.holdFrom(askedAt);
        else void this.end(new RingletError("condition-failed", "The lock was lost: it has expired, or was deleted"));
      },
      () => {
        if (!this.signal.aborted) this.timers.push(session.clock.after(lease.ttlMs / 20, () => this.renew()));
      },
    );
  }

  private lapse(): void {
    void this.end(new RingletError("unavailable", "The lock was lost: it could not be renewed in time"));
  }

  /** The signal fires first, since another may hold the lock as soon as the request to free it has left. */
  private end(reason: RingletError): Promise<void> {
    const { session, lease, controller } = this;
    for (const timer of this.timers) timer.cancel();
    session.connection.closeListeners.delete(this.release);
    controller.abort(reason);
    this.released ??= session.track(() => lease.free(session)).then(ignore, ignore);
    return this.released;
  }
}

function ignore(): void {}
