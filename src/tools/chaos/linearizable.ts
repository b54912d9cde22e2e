import { type PeerClocks, TRUE_CLOCKS } from "./clocks.js";
import { lifetimesOf } from "./expiry.js";
import { findsOrder } from "./first-order.js";
import {
  isConditional,
  isWrite,
  mayHaveHappened,
  type Operation,
  phantom,
  type Violation,
  violation,
  wasAnswered,
} from "./history.js";
import { type Call, callOf } from "./key-model.js";
import { linearize } from "./linearization.js";

/** A few seconds' work. Past it the verdict says so: the checker never hangs, and never passes what it did not judge. */
const BASE_STEPS = 3_000_000;
/** Several times what an ordinary operation takes, so that length alone never exhausts the search. */
const STEPS_PER_OPERATION = 200;
const RECENT_OPERATIONS = 64;

/** Judges one key of a strong table. Increments are by positive amounts. */
export function checkLinearizable(
  operations: readonly Operation[],
  clocks: PeerClocks = TRUE_CLOCKS,
  steps: number = BASE_STEPS + STEPS_PER_OPERATION * operations.length,
): Violation[] {
  const lifetimes = lifetimesOf(operations, clocks);
  const calls = operations.map((op) => callOf(op, lifetimes.get(op), clocks));
  const result = linearize(calls, { steps });
  if (result.verdict === "linearizable") return [];
  const { at } = result;
  const original = (call: Call): Operation => operations[calls.indexOf(call)] as Operation;
  if (result.verdict === "undecided") {
    if (findsOrder(calls, { steps })) return [];
    return [violation("too tangled to judge", "Too many operations overlap here to try every order", original(at))];
  }
  if (typeof at.result === "string") {
    const write = operations.find(({ action }) => action.type === "put" && action.value === at.result);
    if (!write || !mayHaveHappened(write) || write.start > at.end) return [phantom(original(at), at.result, write)];
  }
  const core = smallestCore(calls, at, steps).map(original);
  // A ttl can contradict an answer whether or not its write is among the culprits.
  const subjects = core.flatMap(subjectsOf);
  const isCause = (op: Operation): boolean =>
    op.action.type === "put" && lifetimes.has(op) && subjects.includes(op.action.value) && !core.includes(op);
  core.push(...operations.filter(isCause));
  const explanation = "No order of these operations gives their answers, whichever other writes took effect";
  return [violation("not linearizable", explanation, core.pop() as Operation, ...core)];
}

/**
 * The answers that contradict each other. Simply leaving a write out would make its readers look guilty, so a write
 * outside the core stays as one with no condition that may or may not have happened.
 */
function smallestCore(all: readonly Call[], failed: Call, steps: number): Call[] {
  const budget = { steps };
  const says = (op: Operation): boolean => wasAnswered(op) || (mayHaveHappened(op) && isConditional(op.action));
  let core = all.filter((op) => says(op) && op.start <= failed.end).sort((a, b) => a.start - b.start);
  const lastEnd = core.reduce((last, { end }) => Math.max(last, end), failed.end);
  const operations = all.filter(({ start }) => start <= lastEnd);
  const isContradictory = (core: readonly Call[]): boolean => {
    const kept = new Set(core);
    const history = operations.flatMap((op) => (kept.has(op) ? op : inDoubt(op)));
    return linearize(history, budget).verdict === "impossible";
  };
  // The culprits are nearly always recent or about the same value, and halving a long history is slow.
  const subject = subjectsOf(failed);
  const isLikely = (op: Operation, i: number): boolean =>
    i >= core.length - RECENT_OPERATIONS || op === failed || subjectsOf(op).some((text) => subject.includes(text));
  const likely = core.filter(isLikely);
  if (isContradictory(likely)) core = likely;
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

function inDoubt(op: Call): Call[] {
  if (!isWrite(op) || !mayHaveHappened(op)) return [];
  const action = isConditional(op.action) ? { ...op.action, expect: undefined, max: undefined } : op.action;
  return [{ ...op, action, outcome: "outcome-unknown", result: undefined }];
}

function subjectsOf({ action, result }: Operation): unknown[] {
  const values = [result, "value" in action && action.value, "expect" in action && action.expect];
  return values.filter((value) => typeof value === "string");
}
