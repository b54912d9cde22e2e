import type { Clock } from "../../base/clock.js";
import { messageOf, RingletError } from "../../base/errors.js";

/** What a call's requests fail with once its signal has fired. The caller gets the signal's reason, which is `cause`. */
export class Cancelled extends RingletError {
  override readonly name = "Cancelled";

  constructor(reason: unknown) {
    super("unavailable", `The call was cancelled: ${messageOf(reason)}`, { cause: reason });
  }
}

export interface Cancellable {
  /** Why its latest attempt failed, if one has. */
  readonly lastError: RingletError | undefined;
  /** Ends at once, and sends nothing more. */
  cancel(error: RingletError): void;
}

/** Node warns of a leak past ten listeners, and takes longer over each one more. So all of a signal's calls share one. */
const watches = new WeakMap<AbortSignal, { readonly scopes: Set<Scope>; readonly listener: () => void }>();

/** One call's signal and deadline, and the requests that must end with them. */
export class Scope {
  /** Why the call must stop. */
  failure: RingletError | undefined = undefined;
  private mayHaveWritten = false;
  private deadline: number | undefined = undefined;
  private readonly requests = new Set<Cancellable>();
  private interrupt: ((error: RingletError) => void) | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly signal: AbortSignal | undefined,
    readonly timeoutMs: number | undefined,
  ) {}

  /**
   * Rejects as soon as the signal fires or time is up, whatever `work` is waiting for. A listing runs each step so,
   * under one deadline. Between the steps no timer or listener is left, since the next may never come.
   */
  async run<T>(work: () => Promise<T>): Promise<T> {
    const { clock, signal, timeoutMs } = this;
    if (timeoutMs !== undefined) this.deadline ??= clock.elapsed() + timeoutMs;
    const leftMs = (this.deadline ?? Number.POSITIVE_INFINITY) - clock.elapsed();
    const timeUp = (): void => this.stop(this.lateness());
    if (leftMs <= 0) timeUp();
    const timer = timeoutMs === undefined ? undefined : clock.after(leftMs, timeUp);
    if (signal) this.watch(signal);
    try {
      return await new Promise<T>((resolve, reject) => {
        this.interrupt = reject;
        this.check();
        work().then(resolve, reject);
      });
    } finally {
      this.interrupt = undefined;
      timer?.cancel();
      if (signal) this.unwatch(signal);
    }
  }

  /** Present once the call must stop. It asks the signal itself, as the listener may not have come to this scope yet. */
  poll(): RingletError | undefined {
    if (this.interrupt && this.signal?.aborted) this.stop(new Cancelled(this.signal.reason));
    return this.failure;
  }

  check(): void {
    const failure = this.poll();
    if (failure) throw failure;
  }

  enter(request: Cancellable): void {
    this.requests.add(request);
  }

  leave(request: Cancellable): void {
    this.requests.delete(request);
  }

  /** From now on, stopping the call cannot promise that nothing was written. */
  noteWrite(): void {
    this.mayHaveWritten = true;
  }

  private lateness(): RingletError {
    const cause = [...this.requests].find(({ lastError }) => lastError)?.lastError;
    const message = `The call timed out after ${this.timeoutMs} ms`;
    return new RingletError("unavailable", cause ? `${message}. ${cause.message}` : message);
  }

  /** Ends the call with this failure, unless it has one already. */
  stop(failure: RingletError): void {
    if (this.failure) return;
    this.failure = failure;
    // Each request notes, as it ends, whether it may have written. So they must all end before the verdict.
    for (const request of this.requests) request.cancel(failure);
    const message = `The write may have taken effect. ${failure.message}`;
    const cause = failure instanceof Cancelled ? failure.cause : failure;
    this.interrupt?.(this.mayHaveWritten ? new RingletError("outcome-unknown", message, { cause }) : failure);
  }

  private watch(signal: AbortSignal): void {
    const known = watches.get(signal);
    if (known) known.scopes.add(this);
    else {
      const scopes = new Set<Scope>([this]);
      const listener = (): void => {
        for (const scope of scopes) scope.poll();
      };
      signal.addEventListener("abort", listener);
      watches.set(signal, { scopes, listener });
    }
  }

  private unwatch(signal: AbortSignal): void {
    const watch = watches.get(signal);
    if (!watch?.scopes.delete(this) || watch.scopes.size > 0) return;
    signal.removeEventListener("abort", watch.listener);
    watches.delete(signal);
  }
}
