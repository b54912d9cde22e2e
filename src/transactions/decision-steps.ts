// What is done to a deciding record. One may serve many attempts, whose commits then share its rounds.
import { RingletError } from "../base/errors.js";
import type { Stamp } from "../model/stamp.js";
import { isSameAttempt } from "../model/work.js";
import type { CommitRequest, Verdict } from "../protocol/decisions.js";
import type { KeyStateMachine } from "../replication/strong/state-machine.js";

/** Past this, a commit is refused as `overloaded` until earlier ones are resolved. Each round copies the whole record. */
const MAX_DECIDED_BYTES = 512 * 1024;

type Outcome = Verdict["outcome"];

export function isCommitted({ work }: KeyStateMachine, stamp: Stamp): boolean {
  const attempt = { stamp };
  return work.decisions.some((decision) => isSameAttempt(decision, attempt));
}

/** A receipt answers a retry once the decision has been forgotten. `isNew` is false for a retry. */
export function commit(
  machine: KeyStateMachine,
  { stamp, settledThrough, generation, positions }: CommitRequest,
): { outcome: Outcome; through: number; isNew: boolean } {
  const earlier = machine.recall(stamp);
  if (earlier?.outcome === "forgotten") {
    return { outcome: isCommitted(machine, stamp) ? "committed" : "unknown", through: earlier.through, isNew: false };
  }
  if (earlier) return { outcome: earlier.outcome === "done" ? "committed" : "aborted", through: 0, isNew: false };
  const { work } = machine;
  let bytes = 0;
  for (const decision of work.decisions) bytes += decision.positions.length;
  if (bytes > MAX_DECIDED_BYTES) {
    throw new RingletError("overloaded", "Too many of this client's transactions have yet to be resolved");
  }
  machine.remember(stamp, settledThrough, "done");
  machine.setWork({ ...work, decisions: [...work.decisions, { stamp, generation, positions }] });
  return { outcome: "committed", through: 0, isNew: true };
}

/** The receipt refuses the commit, and once that is dropped or purged, `forgotten` does. So it fails however late it is. */
export function abort(machine: KeyStateMachine, stamp: Stamp): Outcome {
  const earlier = machine.recall(stamp);
  if (earlier?.outcome === "done" || isCommitted(machine, stamp)) return "committed";
  if (!earlier) machine.remember(stamp, 0, "condition-failed");
  // A key that a majority lacks may have the commit on another replica, where it could still win. A write outranks it.
  else if (earlier.outcome === "forgotten") machine.tick(stamp.time);
  return "aborted";
}

export function forget(machine: KeyStateMachine, stamp: Stamp): void {
  const { work } = machine;
  const attempt = { stamp };
  const decisions = work.decisions.filter((decision) => !isSameAttempt(decision, attempt));
  if (decisions.length < work.decisions.length) machine.setWork({ ...work, decisions });
}
