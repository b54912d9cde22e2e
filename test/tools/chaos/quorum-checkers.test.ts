import { describe, expect, test } from "vitest";
import { randomBelow, seededRandom } from "../../../src/base/random.js";
import type { Operation } from "../../../src/tools/chaos/history.js";
import { checkConverged, judge } from "../../../src/tools/chaos/judge.js";
import { final, operationsOn, refused, unknown, unmet } from "./histories.js";

const kinds = (history: Operation[]) => judge(history).map(({ kind }) => kind);

describe("a register", () => {
  const { op, put, remove, get } = operationsOn("register");
  const expiring = (start: number, end: number) => op(start, end, { type: "put", value: "a", ttlMs: 100 });

  test.each<[string, Operation[]]>([
    ["the last write", [get(0, 1, null), put(2, 3, "a"), put(4, 5, "b"), get(6, 7, "b")]],
    ["either side of a write under way", [put(0, 1, "a"), put(2, 9, "b"), get(3, 4, "a"), get(5, 6, "b")]],
    ["either of two writes that overlapped", [put(0, 3, "a"), put(1, 4, "b"), get(5, 6, "a")]],
    ["a write in doubt, long after", [put(0, 1, "a", unknown), put(2, 3, "b"), get(4, 5, "b"), get(6, 7, "a")]],
    ["a write in doubt, never", [put(0, 1, "a"), put(2, 3, "b", unknown), get(4, 5, "a", final)]],
    ["a raised write, twice", [put(0, 20, "a"), get(1, 2, "a"), put(3, 4, "b"), get(5, 6, "b"), get(7, 8, "a")]],
    ["a delete in doubt", [remove(0, 1, unknown), put(2, 3, "a"), get(4, 5, null)]],
    ["a value until it expires", [expiring(0, 10), get(105, 106, "a", { expiresAt: 107 }), get(107, 108, null)]],
  ])("may show %s", (_, history) => expect(kinds(history)).toEqual([]));

  test.each<[string, Operation[]]>([
    ["stale read", [put(0, 1, "a"), put(2, 3, "b"), get(4, 5, "a")]],
    ["stale read", [put(0, 1, "a"), get(2, 3, null)]],
    ["stale read", [remove(0, 1), put(2, 3, "a"), get(4, 5, null)]],
    ["stale read", [expiring(0, 10), get(50, 51, null)]],
    ["lost write", [put(0, 1, "a"), put(2, 3, "b"), get(4, 5, "a", final)]],
    ["delete that returned", [put(0, 1, "a"), remove(2, 3), get(4, 5, null), get(6, 7, "a")]],
    ["delete that returned", [put(0, 1, "a"), remove(2, 3), get(6, 7, "a", final)]],
    ["read that went backwards", [put(0, 1, "a"), put(2, 9, "b"), get(3, 4, "b"), get(5, 6, "a")]],
    ["expired value", [expiring(0, 10), get(111, 112, "a", { expiresAt: 110 })]],
    ["phantom value", [get(0, 1, "a")]],
    ["phantom value", [get(0, 1, "a"), put(2, 3, "a")]],
    ["phantom value", [put(0, 1, "a", refused), get(2, 3, "a")]],
    ["unexpected error", [put(0, 1, "a", unmet)]],
  ])("%s is caught, and needs every operation shown (%#)", (kind, history) => {
    expect(judge(history)).toMatchObject([{ kind, history }]);
  });

  test("the offending history leaves out what does not bear on it", () => {
    const [a, b, stale] = [put(10, 11, "a"), put(14, 15, "b"), get(20, 21, "a")];
    const history = [put(0, 1, "x"), a, get(12, 13, "a"), b, get(16, 17, "b"), put(18, 19, "c"), stale];
    expect(judge(history)[0]?.history).toEqual([a, b, stale]);
  });

  test("the checker agrees with the promise as it is written, on random histories", () => {
    const random = seededRandom(1);
    let broken = 0;
    for (let round = 0; round < 5000; round++) {
      const history = Array.from({ length: 8 }, (_, i) => {
        const start = randomBelow(random, 20);
        const end = start + randomBelow(random, 5);
        const outcome = [{}, {}, {}, unknown, refused][randomBelow(random, 5)];
        if (i < 5) return random() < 0.7 ? put(start, end, `v${i}`, outcome) : remove(start, end, outcome);
        return get(start, end, random() < 0.3 ? null : `v${randomBelow(random, 5)}`);
      });
      const writes = [remove(-2, -1), ...history.slice(0, 5)];
      const isAllowed = (read: Operation) =>
        writes.some(
          (write) =>
            (write.action.type === "put" ? write.action.value : null) === read.result &&
            write.start <= read.end &&
            (write.outcome === "outcome-unknown" ||
              (write.outcome === "ok" &&
                !writes.some((w) => w.outcome === "ok" && write.end < w.start && w.end < read.start))),
        );
      const expected = history.slice(5).filter((read) => !isAllowed(read)).length;
      expect(
        kinds(history).filter((kind) => kind !== "read that went backwards"),
        `round ${round}`,
      ).toHaveLength(expected);
      broken += expected;
    }
    expect(broken).toBeGreaterThan(1500);
    expect(broken).toBeLessThan(13_500);
  });
});

describe.each(["set", "sloppy-set"] as const)("a %s", (model) => {
  const { add, get } = operationsOn(model);

  test("may or may not hold an element in doubt", () => {
    expect(
      kinds([add(0, 1, "a"), add(0, 1, "b", unknown), add(0, 1, "c", unknown), get(2, 3, ["a", "b"], final)]),
    ).toEqual([]);
  });

  test("must end with every acknowledged element", () => {
    expect(kinds([add(0, 1, "a"), add(0, 1, "b"), get(2, 3, ["a"], final)])).toEqual(["lost write"]);
    expect(kinds([add(0, 1, "a"), get(2, 3, null, final)])).toEqual(["lost write"]);
  });

  test("must not hold an element that was refused", () => {
    expect(kinds([add(0, 1, "a", refused), get(2, 3, ["a"])])).toEqual(["phantom value"]);
  });

  test("may lag only if it is sloppy", () => {
    expect(kinds([add(0, 1, "a"), get(2, 3, null)])).toEqual(model === "set" ? ["stale read"] : []);
  });
});

test("replicas have converged only when all hold the same", () => {
  const check = (...records: (string | undefined)[]) =>
    checkConverged(
      { table: "t", key: "k" },
      records.map((record, i) => ({ peer: `p${i}`, record })),
    );
  expect(check("x", "x", "x")).toEqual([]);
  expect(check(undefined, undefined)).toEqual([]);
  expect(check("x", "y", undefined)).toMatchObject([
    { explanation: "p0 holds record 1, p1 holds record 2, p2 holds nothing" },
  ]);
  expect(check()).toHaveLength(1);
});

describe("a find that leaves an item out", () => {
  const { put, remove, get } = operationsOn("register");
  const local = { listing: "local find", field: "price" } as const;
  const global = { listing: "global find", field: "weight" } as const;
  const listed = [put(0, 1, "a"), get(2, 3, "a", global)];

  test.each<[string, Operation[], string[]]>([
    ["is caught while the item is rewritten", [put(0, 1, "a"), put(2, 9, "b"), get(3, 4, null, local)], ["stale read"]],
    [
      "is excused by a delete in doubt",
      [put(0, 1, "a"), remove(2, 3, unknown), get(4, 5, null, local), get(6, 7, "a")],
      [],
    ],
    ["is excused by a global index's lag", [put(0, 1, "a"), get(2, 3, null, global)], []],
    ["is caught in the last reads", [put(0, 1, "a"), get(2, 3, null, { ...global, ...final })], ["lost write"]],
    ["is caught once that index has listed it", [...listed, put(4, 5, "b"), get(6, 7, null, global)], ["stale read"]],
    ["is excused if only another index has", [...listed, get(6, 7, null, { ...global, field: "aisle" })], []],
    [
      "is excused if it was deleted and made anew",
      [...listed, remove(4, 5), put(6, 7, "b"), get(8, 9, null, global)],
      [],
    ],
  ])("%s", (_, history, expected) => expect(kinds(history)).toEqual(expected));
});
