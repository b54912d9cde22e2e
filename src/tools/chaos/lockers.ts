import { type Clock, sleep } from "../../base/clock.js";
import { isTransient, RingletError } from "../../base/errors.js";
import type { Random } from "../../base/random.js";
import type { Database } from "../../client/database.js";
import { type Lock, trustedMs } from "../../client/lock/lock.js";
import { LOCKS_TABLE } from "../../ring/cluster-map.js";
import type { PeerClocks } from "./clocks.js";
import { hasCommands } from "./commands.js";
import { earliestStart } from "./expiry.js";
import { describeSpan, type Violation, type ViolationKind } from "./history.js";
import type { Recorder } from "./recorder.js";

const NAME = "chaos";
/** Shorter than most faults, so that holders lose the lock. */
const TTL_MS = 300;
const WAIT = "500ms";
/** A locker rests for about this many of a caller's rests. */
const PAUSES_PER_TURN = 4;

/** One call of `db.lock` that gave the lock. */
interface Grant {
  readonly start: number;
  readonly end: number;
  readonly fence: number;
  /** The fences of other holders whose signals had not fired by then. */
  readonly rivals: readonly number[];
}

/** Clients that contend for one `db.lock`. */
export class Lockers {
  readonly grants: Grant[] = [];
  private readonly held = new Set<Lock>();
  private readonly errors: string[] = [];

  constructor(
    private readonly recorder: Recorder,
    private readonly options: { readonly clock: Clock; readonly random: Random; readonly pauseMs: number },
  ) {}

  /** Waits for the lock, keeps it for a few renewals at most, and rests. */
  async takeTurn(db: Database): Promise<void> {
    const { clock, random, pauseMs } = this.options;
    const start = this.recorder.now();
    const lock = hasCommands({ id: 0, db }) ? await this.acquire(db) : undefined;
    if (lock) {
      const rivals = [...this.held].filter(({ signal }) => !signal.aborted).map(({ fence }) => fence);
      this.grants.push({ start, end: this.recorder.now(), fence: lock.fence, rivals });
      this.held.add(lock);
      await sleep(clock, 3 * TTL_MS * random() ** 3);
      await lock.release();
      this.held.delete(lock);
    }
    await sleep(clock, 2 * PAUSES_PER_TURN * pauseMs * random());
  }

  judge(clocks: PeerClocks): Violation[] {
    const found = this.errors.map((message) => broken("unexpected error", message));
    for (const grant of this.grants) {
      const { start, end, fence, rivals } = grant;
      const about = `The lock was given with fence ${fence} (${describeSpan(grant)})`;
      const higher = this.grants.find((other) => other.end < start && other.fence >= fence);
      if (higher) found.push(broken("fence that did not rise", `${about}, after it had had ${higher.fence}`));
      // A signal that has not fired means a renewal since then. Only clocks that leap can have ended that one.
      const renewed = end - trustedMs({ ttlMs: TTL_MS });
      if (rivals.length > 0 && clocks.whenQuorumReaches(earliestStart(renewed, end, clocks) + TTL_MS, renewed) > end) {
        found.push(broken("lock held twice", `${about}, before the signal of fence ${rivals[0]} had fired`));
      }
    }
    return found;
  }

  private acquire(db: Database): Promise<Lock | undefined> {
    return db.lock(NAME, { ttl: `${TTL_MS}ms`, timeout: WAIT }).catch((error: unknown) => {
      if (!(error instanceof RingletError && isTransient(error))) this.errors.push(`db.lock failed: ${error}`);
      return undefined;
    });
  }
}

function broken(kind: ViolationKind, explanation: string): Violation {
  return { kind, table: LOCKS_TABLE, key: NAME, explanation, history: [] };
}
