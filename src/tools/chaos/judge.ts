import { type PeerClocks, TRUE_CLOCKS } from "./clocks.js";
import { checkExpiries } from "./expiry.js";
import {
  describePlace,
  isConditional,
  type Model,
  type Operation,
  type Place,
  type Violation,
  violation,
} from "./history.js";
import { checkLinearizable } from "./linearizable.js";
import { withoutExcusedOmissions } from "./omissions.js";
import { checkRegister } from "./registers.js";
import { mergeRepeats } from "./repeats.js";
import { checkSet } from "./sets.js";

const CHECKERS: Record<Model, (operations: readonly Operation[], clocks: PeerClocks) => Violation[]> = {
  register: checkRegister,
  set: (operations) => checkSet(operations, false),
  "sloppy-set": (operations) => checkSet(operations, true),
  linearizable: checkLinearizable,
};

/** What faults may cause. Any other failure of a well-formed request is a bug. */
const EXPECTED_OUTCOMES: readonly Operation["outcome"][] = ["ok", "unavailable", "overloaded", "outcome-unknown"];

/** Every broken promise in a history, the shortest and then the earliest first. `clocks` bear only on what expires. */
export function judge(history: readonly Operation[], clocks: PeerClocks = TRUE_CLOCKS): Violation[] {
  const violations = byKey(history).flatMap((calls) => {
    const { operations, violations } = mergeRepeats(withoutExcusedOmissions(calls), clocks);
    const check = CHECKERS[(calls[0] as Operation).model];
    return [...violations, ...checkExpiries(operations, clocks), ...check(operations, clocks)];
  });
  for (const op of history) {
    if (EXPECTED_OUTCOMES.includes(op.outcome) || (op.outcome === "condition-failed" && isConditional(op.action)))
      continue;
    violations.push(violation("unexpected error", op.message ?? op.outcome, op));
  }
  const endOf = ({ history }: Violation): number => history.at(-1)?.end ?? 0;
  // A plain get is easier to follow than one key's part in a listing.
  const listingsIn = ({ history }: Violation): number => history.filter(({ listing }) => listing).length;
  return violations.sort(
    (a, b) => a.history.length - b.history.length || listingsIn(a) - listingsIn(b) || endOf(a) - endOf(b),
  );
}

/** Each key's operations. */
export function byKey(history: readonly Operation[]): Operation[][] {
  const keys = new Map<string, Operation[]>();
  for (const op of history) {
    const name = describePlace(op);
    if (keys.has(name)) keys.get(name)?.push(op);
    else keys.set(name, [op]);
  }
  return [...keys.values()];
}

/** What one replica stores for a key, read from its own store so that looking repairs nothing. */
export interface Copy {
  readonly peer: string;
  /** Any text that is equal for equal records. Absent when it has none. */
  readonly record: string | undefined;
}

export function checkConverged({ table, key, sort }: Place, copies: readonly Copy[]): Violation[] {
  const records = [...new Set(copies.map(({ record }) => record))];
  if (records.length === 1) return [];
  const holdings = copies.map(
    ({ peer, record }) => `${peer} holds ${record === undefined ? "nothing" : `record ${records.indexOf(record) + 1}`}`,
  );
  const explanation = holdings.join(", ") || "It has no replicas";
  return [{ kind: "replicas that did not converge", table, key, sort, explanation, history: [] }];
}
