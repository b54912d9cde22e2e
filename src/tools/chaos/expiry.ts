import type { PeerClocks } from "./clocks.js";
import { isWrite, mayHaveHappened, type Operation, type Violation, violation } from "./history.js";

/** What is known of when a stored value expires. */
export interface Lifetime {
  /** Its `expiresAt` lies between these two wall times. */
  readonly earliest: number;
  readonly latest: number;
  /** From this time in the history on, it may be found absent. */
  readonly absentFrom: number;
}

/** A peer may count from readings of the others' clocks that it took this long before the call. */
export const READING_AGE_MS = 1000;
const NEVER = Number.POSITIVE_INFINITY;
export const ENDLESS: Lifetime = { earliest: NEVER, latest: NEVER, absentFrom: NEVER };
/** Of a write in doubt that nobody saw. They all share it, so that the search need not tell them apart. */
const UNKNOWN: Lifetime = { earliest: -NEVER, latest: NEVER, absentFrom: -NEVER };

export function ttlOf({ action }: Operation): number | undefined {
  return "ttlMs" in action ? action.ttlMs : undefined;
}

/**
 * The earliest wall time from which a call can have counted a ttl, if it took effect by `until`.
 *
 * A ttl starts at the highest clock of a majority. Any two majorities meet, so one clock runs for the whole ttl before
 * a majority agrees that it is over, and a slow clock cannot give a lock two holders.
 */
export function earliestStart(start: number, until: number, clocks: PeerClocks): number {
  return start + clocks.leastQuorumOffset(start - READING_AGE_MS, until);
}

/** The lifetime that a write can have given, if it took effect by `until`. */
export function promisedLifetime(write: Operation, clocks: PeerClocks, until: number = write.end): Lifetime {
  const { start } = write;
  const ttlMs = ttlOf(write);
  if (!ttlMs) return ENDLESS;
  const earliest = earliestStart(start, until, clocks) + ttlMs;
  // A reading of another peer's clock may be too high by its own round trip.
  const asked = start - READING_AGE_MS;
  const latest = until + clocks.greatestOffset(asked, until) + (until - asked) + ttlMs;
  return { earliest, latest, absentFrom: clocks.whenQuorumReaches(earliest, start) };
}

/** The lifetime that each write to one key of a strong table gave: exactly, where an answer showed its `expiresAt`. */
export function lifetimesOf(operations: readonly Operation[], clocks: PeerClocks): Map<Operation, Lifetime> {
  const shown = new Map(operations.map(({ result, expiresAt }) => [result, expiresAt]));
  const lifetimeOf = (write: Operation): Lifetime => {
    const expiresAt = write.action.type === "put" ? shown.get(write.action.value) : write.expiresAt;
    if (expiresAt === undefined) return write.outcome === "ok" ? promisedLifetime(write, clocks) : UNKNOWN;
    return { earliest: expiresAt, latest: expiresAt, absentFrom: clocks.whenQuorumReaches(expiresAt, write.start) };
  };
  return new Map(operations.filter(ttlOf).map((write) => [write, lifetimeOf(write)]));
}

/** Judges each `expiresAt` that one key's answers showed: the write can have given it, and it had not passed. */
export function checkExpiries(operations: readonly Operation[], clocks: PeerClocks): Violation[] {
  const puts = new Map<unknown, Operation>();
  for (const op of operations) if (op.action.type === "put" && mayHaveHappened(op)) puts.set(op.action.value, op);

  return operations.flatMap((op) => {
    const write = showsOwnExpiry(op) ? op : puts.get(op.result);
    if (op.outcome !== "ok" || !write || write.start > op.end) return [];
    const { expiresAt = NEVER } = op;
    const until = write.outcome === "ok" ? Math.min(write.end, op.end) : op.end;
    const { earliest, latest } = promisedLifetime(write, clocks, until);
    const cause = write === op ? [] : [write];
    if (expiresAt < earliest || expiresAt > latest) {
      return violation("wrong expiry", describeError(expiresAt, earliest, latest), op, ...cause);
    }
    if (isWrite(op) || expiresAt === NEVER || expiresAt > clocks.slowest(op.start, op.end)) return [];
    return violation("expired value", "A read returned a value whose time had run out on every clock", op, write);
  });
}

function showsOwnExpiry({ action, result }: Operation): boolean {
  if (action.type !== "increment") return action.type === "touch";
  return Boolean(action.ttlMs) && (!action.isInitial || result === action.by);
}

function describeError(expiresAt: number, earliest: number, latest: number): string {
  if (expiresAt === NEVER) return "A value that was written with a ttl has no expiry";
  if (earliest === NEVER) return "A value that was written with no ttl has an expiry";
  const [errorMs, way] = expiresAt < earliest ? [earliest - expiresAt, "earlier"] : [expiresAt - latest, "later"];
  return `A value expires ${Math.ceil(errorMs)} ms ${way} than its ttl and the peers' clocks allow`;
}
