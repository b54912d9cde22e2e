/** The codes that users see. They mean the same in the library, on the command line and over HTTP. */
export const PUBLIC_CODES = [
  "invalid",
  "unauthorized",
  "not-found",
  "no-such-table",
  "too-large",
  "conflict",
  "condition-failed",
  "expired",
  "overloaded",
  "unavailable",
  "outcome-unknown",
] as const;

/** `stale-map`: the request was routed by an old map. `removed`: the caller is no longer a member. */
export const ERROR_CODES = [...PUBLIC_CODES, "stale-map", "removed"] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

/** A failure with a known cause. With any code but `outcome-unknown`, the write did not happen. */
export class RingletError extends Error {
  override readonly name: string = "RingletError";
  /** The table that the call was about. */
  declare readonly table?: string | undefined;
  /** The key that the call was about, or in a call about many, the one that failed. */
  declare readonly key?: string | readonly [key: string, sort: string | number] | undefined;
  /** After a failed condition, the item's current version. */
  declare readonly version?: string | undefined;

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions & Pick<RingletError, "version">,
  ) {
    super(message, options);
    if (options?.version !== undefined) this.version = options.version;
  }
}

/** A failure that came after some of the work took effect. Its code tells only why the rest did not. */
export class PartlyDone extends RingletError {}

/** Bad input, or wrong usage. */
export function invalid(message: string): RingletError {
  return new RingletError("invalid", message);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function hasCode(error: unknown, code: ErrorCode): error is RingletError {
  return error instanceof RingletError && error.code === code;
}

/** An error that nobody foresaw may have struck halfway, so it cannot promise that nothing happened. */
export function toRingletError(error: unknown): RingletError {
  return error instanceof RingletError
    ? error
    : new RingletError("outcome-unknown", messageOf(error), { cause: error });
}

/** Whether another peer, or a later attempt, might succeed. */
export function isTransient({ code }: RingletError): boolean {
  return code === "unavailable" || code === "outcome-unknown" || code === "overloaded" || code === "stale-map";
}

/** Once any attempt may have been accepted, no other failure may claim that the write did not happen. */
export function doubtful(error: RingletError): RingletError {
  if (error.code === "outcome-unknown") return error;
  const message = `An earlier attempt may have taken effect. ${error.message}`;
  return new RingletError("outcome-unknown", message, { cause: error });
}

/** For what Ringlet's own code guarantees. Outside bytes must never reach one of these. */
export function defined<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`Ringlet expected ${what}`);
  return value;
}

/** As `defined`. A broken invariant is a bug, and failing here keeps it from turning into a wrong answer. */
export function invariant(holds: boolean, what: string): asserts holds {
  if (!holds) throw new Error(`Ringlet expected ${what}`);
}
