import type { Clock } from "../../base/clock.js";
import { toRingletError } from "../../base/errors.js";
import type { Database } from "../../client/database.js";
import type { Table } from "../../client/table.js";
import type { Action, Model, Operation, Place } from "./history.js";

export interface Caller extends Pick<Operation, "final" | "listing" | "field"> {
  readonly id: number;
  readonly db: Database;
  /** For its next call on an item. Its reason is `unavailable`, so the checkers hold it to "did not happen". */
  readonly signal?: AbortSignal | undefined;
}

export interface Subject extends Place {
  readonly model: Model;
}

export interface Answer extends Pick<Operation, "result"> {
  readonly expiresAt?: Date | undefined;
}

/** Keeps apart two events that the clock gives one time, as the simulator's often does. */
const TICK_MS = 1e-4;
/** Wall clocks count whole milliseconds. */
const ROUNDING_MS = 2;

/** Times calls, and keeps what their callers saw. */
export class Recorder {
  /** In the order in which the operations ended. */
  readonly history: Operation[] = [];
  /** The wall time at which the history's time is 0. */
  readonly epoch: number;
  /** How far the wall clock has been from the history's time, as when a time service steers it. */
  clockErrorMs = ROUNDING_MS;
  private readonly origin: number;
  private lastTime = 0;

  constructor(private readonly clock: Clock) {
    this.epoch = clock.now();
    this.origin = clock.elapsed();
  }

  /** The history's time. Every reading is later than the last. */
  now(): number {
    this.lastTime = Math.max(this.clock.elapsed() - this.origin, this.lastTime + TICK_MS);
    const driftMs = Math.abs(this.clock.now() - this.epoch - this.lastTime);
    this.clockErrorMs = Math.max(this.clockErrorMs, driftMs + ROUNDING_MS);
    return this.lastTime;
  }

  /** Resolves with the error, if there was one. */
  async record(
    { id, db, final, listing, field, signal }: Caller,
    { table, key, sort, model }: Subject,
    action: Action,
    run: (table: Table) => Promise<Answer | undefined>,
  ): Promise<unknown> {
    const begun = { table, key, sort, model, caller: id, action, start: this.now(), final, listing, field };
    try {
      const answer = await run(db.table(table));
      const expiresAt = answer?.expiresAt && answer.expiresAt.getTime() - this.epoch;
      this.history.push({ ...begun, end: this.now(), outcome: "ok", result: answer?.result, expiresAt });
      return undefined;
    } catch (error) {
      const { code, message } = toRingletError(error);
      // An error with no code is a bug, and must not pass for a write in doubt.
      const outcome = toRingletError(error) === error ? code : "invalid";
      this.history.push({ ...begun, end: this.now(), outcome, message, cancelled: signal?.aborted });
      return error;
    }
  }
}
