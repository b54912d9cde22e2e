import {
  isWrite,
  mayHaveHappened,
  type Operation,
  phantom,
  type Violation,
  violation,
  wasAnswered,
} from "./history.js";
import { linearize } from "./linearization.js";

/** A few seconds' work. Past it the verdict says so: the checker never hangs, and never passes what it did not judge. */
const MAX_STEPS = 3_000_000;

/** Judges one key of a strong table. Increments are by positive amounts. */
export function checkLinearizable(operations: readonly Operation[], steps: number = MAX_STEPS): Violation[] {
  const result = linearize(operations, { steps });
  if (result.verdict === "linearizable") return [];
  const { at } = result;
  if (result.verdict === "undecided") {
    return [violation("too tangled to judge", "Too many operations overlap here to try every order", at)];
  }
  if (typeof at.result === "string") {
    const write = operations.find(({ action }) => action.type === "put" && action.value === at.result);
    if (!write || !mayHaveHappened(write) || write.start > at.end) return [phantom(at, at.result, write)];
  }
  const begun = operations.filter((op) => op.start <= at.end).sort((a, b) => a.start - b.start);
  const core = smallestCore(begun, steps);
  const explanation = "No order of these operations gives their answers, whichever other writes took effect";
  return [violation("not linearizable", explanation, core.pop() as Operation, ...core)];
}

/**
 * The answers that contradict each other. Simply leaving a write out would make its readers look guilty, so a write
 * outside the core stays as one that may or may not have happened.
 */
function smallestCore(operations: readonly Operation[], steps: number): Operation[] {
  const budget = { steps };
  const isContradictory = (core: readonly Operation[]): boolean => {
    const kept = new Set(core);
    const history = operations.flatMap((op) => (kept.has(op) || !wasAnswered(op) ? op : inDoubt(op)));
    return linearize(history, budget).verdict === "impossible";
  };
  let core = operations.filter(wasAnswered);
  for (let chunk = core.length; chunk > 1; ) {
    chunk = Math.ceil(chunk / 2);
    for (let from = 0; from < core.length && budget.steps > 0; ) {
      const smaller = core.toSpliced(from, chunk);
      if (isContradictory(smaller)) core = smaller;
      else from += chunk;
    }
  }
  return core;
}

function inDoubt(op: Operation): Operation[] {
  if (!isWrite(op) || op.outcome !== "ok") return [];
  const action = "expect" in op.action ? { ...op.action, expect: undefined } : op.action;
  return [{ ...op, action, outcome: "outcome-unknown", result: undefined }];
}
