import { type ErrorCode, toRingletError } from "../../../base/errors.js";
import type { Database } from "../../../client/database.js";
import type { Violation } from "../history.js";
import type { Recorder } from "../recorder.js";
import type { View } from "./balances.js";
import type { Step, Transaction } from "./history.js";

export interface Client {
  readonly id: number;
  readonly db: Database;
}

/** It is in the history from its start, as in doubt, since its client may die before it ends. */
export interface Call extends Transaction {
  end: number;
  outcome: Transaction["outcome"];
  steps: readonly Step[];
}

/** What faults and contention may cause. */
const EXPECTED: readonly ErrorCode[] = ["unavailable", "overloaded", "outcome-unknown", "conflict"];

/** What the callers of transactions saw. */
export class Calls {
  readonly history: Call[] = [];
  readonly views: (View & { readonly asked: readonly string[] })[] = [];
  readonly violations: Violation[] = [];

  constructor(readonly time: Pick<Recorder, "now">) {}

  /** `allowed` are the failures that this call may have besides those of any. */
  async record(
    { id }: Client,
    table: string,
    run: (call: Call) => Promise<unknown>,
    allowed: readonly ErrorCode[] = [],
  ): Promise<Call> {
    const start = this.time.now();
    const call: Call = { caller: id, start, end: Number.POSITIVE_INFINITY, outcome: "outcome-unknown", steps: [] };
    this.history.push(call);
    try {
      await run(call);
      call.outcome = "ok";
    } catch (error) {
      const { code, message } = toRingletError(error);
      call.outcome = code;
      // An error with no code is a bug, and must not pass for a write in doubt.
      if (toRingletError(error) !== error || ![...EXPECTED, ...allowed].includes(code)) {
        this.violations.push({ kind: "unexpected error", table, key: "*", explanation: message, history: [] });
      }
    }
    call.end = this.time.now();
    return call;
  }
}
