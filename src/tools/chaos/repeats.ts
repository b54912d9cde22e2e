import type { PeerClocks } from "./clocks.js";
import { earliestStart, READING_AGE_MS } from "./expiry.js";
import { mayHaveHappened, type Operation, type Violation, violation } from "./history.js";

/** How long an item promises to remember an idempotency key. */
const REMEMBERED_MS = 5 * 60_000;

export interface Merged {
  readonly operations: Operation[];
  readonly violations: Violation[];
}

/** Makes one operation of the calls that share an idempotency key, since they must have one effect and one answer. */
export function mergeRepeats(all: readonly Operation[], clocks: PeerClocks): Merged {
  const merged: Merged = { operations: [], violations: [] };
  const groups = new Map<string, Operation[]>();
  for (const op of all) {
    const name = op.action.type === "increment" && mayHaveHappened(op) && op.action.idempotencyKey;
    if (name) groups.set(name, [...(groups.get(name) ?? []), op]);
    else merged.operations.push(op);
  }
  for (const calls of groups.values()) merge(calls, clocks, merged);
  return merged;
}

/** `calls` are in the order in which they ended. */
function merge(calls: readonly Operation[], clocks: PeerClocks, { operations, violations }: Merged): void {
  const start = Math.min(...calls.map((call) => call.start));
  const [answered, ...repeats] = calls.filter(({ outcome }) => outcome === "ok");
  const remembered = earliestStart(start, answered?.end ?? Number.POSITIVE_INFINITY, clocks) + REMEMBERED_MS;
  const lapse = clocks.whenQuorumReaches(remembered, start - READING_AGE_MS);
  const first = answered ?? (calls[0] as Operation);
  operations.push({ ...first, start });
  for (const repeat of repeats) {
    if (repeat.end >= lapse || (repeat.result === first.result && repeat.expiresAt === first.expiresAt)) continue;
    violations.push(violation("repeat that took effect", "One idempotency key got two answers", repeat, first));
  }
  // A call that lands after the lapse is a new one, and a call in doubt can land at any time.
  for (const call of calls) {
    if (call === first || (call.outcome === "ok" && call.end < lapse)) continue;
    // If the answer came after the lapse, this call may have been the first effect.
    const begins = answered && answered.end >= lapse ? call.start : Math.max(call.start, lapse);
    operations.push({ ...call, start: begins, outcome: "outcome-unknown", result: undefined, expiresAt: undefined });
  }
}
