import { sleep } from "../../base/clock.js";
import { hasCode, RingletError } from "../../base/errors.js";
import { CLIENT_MS } from "../../base/timings.js";
import { LOCKS_TABLE } from "../../ring/cluster-map.js";
import { runCall } from "../calls.js";
import { CALL_OPTIONS, type CallOptions, type OptionName } from "../options.js";
import type { Session } from "../session/session.js";
import { Lease, newHolder } from "./lease.js";
import { type Grant, HeldLock, type Lock, trustedMs } from "./lock.js";

/** `signal` and `timeout` end the wait for the lock, and have no effect once it is held. */
export interface LockOptions extends CallOptions {
  /** How long the lock outlives a holder that has died: "30s" unless given. */
  readonly ttl?: string | undefined;
  /** With `false`, a lock that another holds is `condition-failed` at once. */
  readonly wait?: boolean | undefined;
}

const LOCK_OPTIONS: readonly OptionName[] = ["ttl", "wait", ...CALL_OPTIONS];
/** Grants in a row that may lapse before they arrive, as during a failover, until the ttl is taken to be too short. */
const MAX_LATE_GRANTS = 3;

export async function acquireLock(session: Session, name: string, options: LockOptions): Promise<Lock> {
  let lease: Lease | undefined;
  try {
    const trace = { operation: "lock", table: LOCKS_TABLE, key: name };
    const grant = await runCall(session, trace, options, LOCK_OPTIONS, (scoped, { ttl, wait = true }) => {
      lease = new Lease(name, newHolder(session), ttl);
      return waitFor(scoped, lease, wait);
    });
    // Only now do renewals begin. Inside the call, a cancellation could leave them running with nobody to end them.
    session.checkOpen();
    return new HeldLock(session, grant);
  } catch (error) {
    // Others would otherwise wait out the ttl of a lock that nobody knows that they hold.
    if (hasCode(error, "outcome-unknown")) lease?.free(session).catch(() => {});
    throw error;
  }
}

async function waitFor(session: Session, lease: Lease, wait: boolean): Promise<Grant> {
  const { clock, random } = session.options;
  let lateGrants = 0;
  for (let pauseMs = CLIENT_MS.firstLockPoll; ; pauseMs = Math.min(2 * pauseMs, CLIENT_MS.maxLockPoll)) {
    const askedAt = clock.elapsed();
    const fence = await lease.take(session);
    if (fence !== undefined && clock.elapsed() < askedAt + trustedMs(lease)) return { lease, fence, askedAt };
    if (fence === undefined) {
      if (!wait) throw heldByAnother();
      lateGrants = 0;
      await sleep(clock, pauseMs * (0.5 + random() / 2));
    } else if (++lateGrants === MAX_LATE_GRANTS) {
      throw new RingletError("unavailable", "Taking the lock takes longer than its ttl: give it a longer one");
    }
    // `close` waits for this call, which might never end by itself.
    session.checkOpen();
  }
}

export function heldByAnother(): RingletError {
  return new RingletError("condition-failed", "Another holder has the lock");
}
