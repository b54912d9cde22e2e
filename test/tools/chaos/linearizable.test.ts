import { expect, test } from "vitest";
import { type Random, randomBelow, seededRandom } from "../../../src/base/random.js";
import { TRUE_CLOCKS } from "../../../src/tools/chaos/clocks.js";
import { findsOrder } from "../../../src/tools/chaos/first-order.js";
import type { Action, Operation, Value } from "../../../src/tools/chaos/history.js";
import { callOf } from "../../../src/tools/chaos/key-model.js";
import { checkLinearizable } from "../../../src/tools/chaos/linearizable.js";
import { operationsOn, refused, unknown, unmet } from "./histories.js";

const { op, put, putIf, remove, get, increment } = operationsOn("linearizable");

test.each<[string, Operation[]]>([
  ["a read that overlaps a write", [put(0, 1, "a"), put(2, 9, "b"), get(3, 4, "a"), get(5, 6, "b")]],
  ["a race with one winner", [putIf(0, 3, null, "a", unmet), putIf(1, 4, null, "b"), get(5, 6, "b")]],
  ["a write in doubt that lands late", [put(0, 1, "a", unknown), put(2, 3, "b"), get(4, 5, "b"), get(6, 7, "a")]],
  ["a condition failed by a write in doubt", [put(0, 1, "a", unknown), putIf(2, 3, null, "b", unmet)]],
  [
    "a gap left by an increment in doubt",
    [increment(0, 1, undefined, unknown), increment(2, 3, 1), increment(4, 5, 3)],
  ],
])("accepts %s", (_, history) => expect(checkLinearizable(history)).toEqual([]));

test.each<[string, Operation[], number]>([
  ["a stale read", [put(0, 1, "a"), put(2, 3, "b"), get(4, 5, "a")], 3],
  ["a read that goes back", [put(0, 1, "a"), put(2, 9, "b"), get(3, 4, "b"), get(5, 6, "a")], 3],
  ["two winners", [putIf(0, 3, null, "a"), putIf(1, 4, null, "b")], 2],
  ["a swap from an old version", [put(0, 1, "a"), putIf(2, 3, "a", "b"), putIf(4, 5, "a", "c")], 2],
  ["a condition failed for no reason", [put(0, 1, "a"), putIf(2, 3, "a", "b", unmet)], 2],
  ["a write in doubt that lands twice", [put(0, 1, "a", unknown), get(2, 3, "a"), remove(4, 5), get(6, 7, "a")], 3],
  ["a number handed out twice", [increment(0, 1, 1), increment(2, 3, 2), increment(4, 5, 2)], 2],
  ["an increment that counts twice", [increment(0, 1, undefined, unknown), get(2, 3, 2)], 1],
  ["a refused increment that happened", [increment(0, 1, undefined, refused), get(2, 3, 1)], 1],
  ["a refused write that happened", [put(0, 1, "a", refused), get(2, 3, "a")], 2],
  ["a failed condition that happened", [put(0, 1, "a"), putIf(2, 3, null, "b", unmet), get(4, 5, "b")], 2],
])("rejects %s", (_, history, shortest) => expect(checkLinearizable(history)[0]?.history).toHaveLength(shortest));

function execute(action: Action, value: Value): Pick<Operation, "outcome" | "result"> & { after: Value } {
  if ("expect" in action && action.expect !== value) return { outcome: "condition-failed", after: value };
  if (action.type === "put") return { outcome: "ok", after: action.value };
  if (action.type === "delete") return { outcome: "ok", after: null };
  if (action.type !== "increment") return { outcome: "ok", result: value, after: value };
  if (typeof value === "string") return { outcome: "invalid", after: value };
  return { outcome: "ok", result: (value ?? 0) + action.by, after: (value ?? 0) + action.by };
}

/** Tries every order. */
function bruteForce(left: Operation[], value: Value = null): boolean {
  const certain = left.filter(({ outcome }) => outcome === "ok" || outcome === "condition-failed");
  if (certain.length === 0) return true;
  return left.some((next) => {
    if (certain.some((other) => other.end < next.start)) return false;
    const { outcome, result, after } = execute(next.action, value);
    const fits = certain.includes(next)
      ? outcome === next.outcome && result === next.result
      : next.outcome === "outcome-unknown";
    return (
      fits &&
      bruteForce(
        left.filter((other) => other !== next),
        after,
      )
    );
  });
}

interface Shape {
  length: number;
  overlap: number;
  doubt: number;
  counting: number;
  /** How many operations late a write in doubt may land. */
  lateness: number;
}

/** What a correct store might have answered. */
function correctHistory(random: Random, { length, overlap, doubt, counting, lateness }: Shape): Operation[] {
  let value: Value = null;
  let seen = "v0";
  return Array.from({ length }, (_, i) => {
    const text = `v${i}`;
    const actions: Action[] = [
      { type: "get" },
      { type: "get" },
      { type: "put", value: text },
      { type: "put", value: text, expect: seen },
      { type: "put", value: text, expect: null },
      { type: "delete" },
      { type: "delete", expect: seen },
    ];
    const counts: Action[] = [{ type: "get" }, { type: "increment", by: 1 }, { type: "increment", by: 1 }];
    const choices = random() < counting ? counts : actions;
    const action = choices[randomBelow(random, choices.length)] as Action;
    const [start, end] = [i - randomBelow(random, overlap), i + randomBelow(random, overlap)];
    const { after, ...answer } = execute(action, value);
    const isInDoubt = random() < doubt;
    if (!isInDoubt || random() < 0.5) value = after;
    if (!isInDoubt && answer.outcome === "ok" && typeof value === "string") seen = value;
    const early = randomBelow(random, lateness);
    return isInDoubt ? op(start - early, start - early, action, unknown) : op(start, end, action, answer);
  });
}

test("agrees with a search of every order, on small random histories", () => {
  const random = seededRandom(7);
  let [rejected, missed] = [0, 0];
  for (let round = 0; round < 6000; round++) {
    const history = correctHistory(random, {
      length: 8,
      overlap: 3,
      doubt: 0.3,
      counting: (round % 3) / 2,
      lateness: 3,
    });
    const at = randomBelow(random, history.length);
    const victim = history[at] as Operation;
    const shift = randomBelow(random, 13) - 6;
    history[at] =
      random() < 0.3 ? { ...victim, ...refused } : { ...victim, start: victim.start + shift, end: victim.end + shift };
    const [found] = checkLinearizable(history);
    expect(found === undefined, `round ${round}`).toBe(bruteForce(history));
    if (found) rejected++;
    const isFound = findsOrder(
      history.map((op) => callOf(op, undefined, TRUE_CLOCKS)),
      { steps: 100_000 },
    );
    if (isFound) expect(found, `round ${round}`).toBeUndefined();
    else if (!found) missed++;
    if (found?.kind !== "not linearizable") continue;
    // The offending history must offend by itself, whatever became of the other writes.
    const others = history.filter((other) => !found.history.includes(other));
    const doubted = others.map((other) => (other.outcome === "ok" ? { ...other, ...unknown } : other));
    const rest = doubted.filter(({ outcome }) => outcome === "outcome-unknown");
    expect(bruteForce([...found.history, ...rest]), `round ${round}`).toBe(false);
  }
  expect(rejected).toBeGreaterThan(600);
  expect(missed).toBeLessThan(60);
});

test.each([0, 1])(
  "decides a long history with a thousand writes in doubt, and finds one bad read in it (counting: %i)",
  (counting) => {
    const history = correctHistory(seededRandom(3), {
      length: 10_000,
      overlap: 4,
      doubt: 0.15,
      counting,
      lateness: 50,
    });
    expect(checkLinearizable(history)).toEqual([]);

    const old = history.slice(4000).find(({ result }) => result) as Operation;
    const stale = get(8000, 8001, old.result);
    const [found] = checkLinearizable([...history, stale]);
    expect(found?.kind).toBe("not linearizable");
    expect(found?.history).toContain(stale);
    expect(found?.history.length).toBeLessThanOrEqual(3);
  },
);

test("says so when it cannot decide, and does not pass the history", () => {
  const tangle = Array.from({ length: 40 }, (_, i) => put(0, 1, `v${i}`));
  const contradicted = [...tangle, get(2, 3, "v0"), get(4, 5, "v1")];
  expect(checkLinearizable(contradicted, TRUE_CLOCKS, 10_000)).toMatchObject([{ kind: "too tangled to judge" }]);
});

test("where there are too many orders to keep them all, finding one is enough", () => {
  const tangle = Array.from({ length: 40 }, (_, i) => put(0, 1, `v${i}`));
  expect(checkLinearizable([...tangle, get(2, 3, "v38")], TRUE_CLOCKS, 10_000)).toEqual([]);
});
