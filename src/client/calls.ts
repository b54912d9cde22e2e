// What every call of a user's shares: its signal, its timeout, its trace, and errors that say where they belong.
import { tracingChannel } from "node:diagnostics_channel";
import type { Key } from "../ring/keys.js";
import type { Format } from "./format.js";
import { type CallOptions, type OptionName, takeOptions, timeoutMsOf } from "./options.js";
import { blame, type Subject } from "./session/blame.js";
import { Cancelled, Scope } from "./session/scope.js";
import type { Session } from "./session/session.js";

/** What subscribers of the tracing channel `ringlet:call` are given. It is one object for all of a call's events. */
export interface CallTrace extends Subject {
  /** The method's name, such as "get". */
  readonly operation: string;
  readonly result?: unknown;
  readonly error?: unknown;
}

/** What a table's call works on. Requests made through this session end with the call. */
export interface TableTarget {
  readonly session: Session;
  readonly name: string;
  readonly format: Format;
}

export interface ItemTarget extends TableTarget {
  readonly key: Key;
}

const channel = tracingChannel<unknown, CallTrace>("ringlet:call");

/** Whether a call needs `runCall`. A get or put that does not is spared its promises. */
export function isWatched({ signal, timeout }: CallOptions): boolean {
  return signal !== undefined || timeout !== undefined || channel.hasSubscribers;
}

/**
 * Runs a user's call. `work` begins at once, and so can copy the call's arguments. It gets a checked copy of the options,
 * and the session for all its requests. What it throws becomes a rejection.
 */
export function runCall<Options extends CallOptions, Result>(
  session: Session,
  trace: CallTrace,
  options: Options,
  allowed: readonly OptionName[],
  work: (session: Session, options: Options) => Result | Promise<Result>,
): Promise<Result> {
  return traced(trace, () =>
    session.accept(() => {
      const own = takeOptions(options, allowed);
      const scoped = sessionFor(session, own);
      return scoped.scope ? scoped.scope.run(async () => work(scoped, own)) : work(scoped, own);
    }),
  );
}

/** The options must have been checked. */
export function sessionFor(session: Session, { signal, timeout }: CallOptions): Session {
  if (signal === undefined && timeout === undefined) return session;
  return session.within(new Scope(session.clock, signal, timeout === undefined ? undefined : timeoutMsOf(timeout)));
}

export function inScope<Result>({ scope }: Session, work: () => Promise<Result>): Promise<Result> {
  return scope ? scope.run(work) : work();
}

/** Tells subscribers of a call, and gives its errors their final form. */
export function traced<Result>(trace: CallTrace, work: () => Promise<Result>): Promise<Result> {
  const run = (): Promise<Result> =>
    work().catch((error: unknown) => (error instanceof Cancelled ? Promise.reject(error.cause) : blame(error, trace)));
  return channel.hasSubscribers ? channel.tracePromise(run, { ...trace }) : run();
}
