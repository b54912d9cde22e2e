import { expect, test } from "vitest";
import { seededRandom } from "../../../src/base/random.js";
import { figuresByFault, formatShare } from "../../../src/tools/chaos/figures.js";
import { judge } from "../../../src/tools/chaos/judge.js";
import { periodsOf, slicesOf } from "../../../src/tools/chaos/periods.js";
import { renderReport } from "../../../src/tools/chaos/report.js";
import { FAULT_KINDS, planFaults } from "../../../src/tools/chaos/schedule.js";
import { operationsOn, refused, unmet } from "./histories.js";

const { put, get } = operationsOn("register");

test("the default run has every kind of fault once, in an order that the seed decides", () => {
  const plan = (seed: number) => planFaults(seededRandom(seed), FAULT_KINDS, 30_000);
  expect(
    plan(1)
      .map(({ kind }) => kind)
      .sort(),
  ).toEqual([...FAULT_KINDS].sort());
  expect(plan(1)).toEqual(plan(1));
  expect(plan(1)).not.toEqual(plan(2));
});

test("an operation counts towards the fault that it overlapped", () => {
  const history = [
    put(0, 2, "a"),
    put(8, 12, "b"),
    put(11, 31, "c", refused),
    put(15, 16, "d", unmet),
    put(15, 17, "e"),
  ];
  expect(figuresByFault(history, [{ kind: "kill", description: "", start: 10, end: 20 }], ["t"])).toMatchObject([
    { fault: "none", operations: 1, availability: 1, maxMs: 2, lastedMs: 10, answeredPerSecond: 100 },
    { fault: "kill", operations: 4, availability: 0.75, p50Ms: 2, maxMs: 4, availabilityByTable: { t: 0.75 } },
  ]);
  expect(formatShare(0.99999)).toBe("99.9%");
});

test("the charts put each operation in the fault that the table counts it towards, and end with the last call", () => {
  const episodes = [
    { kind: "kill", description: "", start: 1000, end: 2000 },
    { kind: "pause", description: "", start: 3000, end: 4000 },
  ];
  const history = [
    put(100, 200, "calm"),
    put(900, 3500, "into", refused),
    put(1900, 2500, "out"),
    put(4500, 9000, "last"),
  ];
  const slices = periodsOf(history, episodes).flatMap((period) => slicesOf(period, 500));
  const drawn = slices.flatMap(({ fault, start, operations }) =>
    operations.map((op) => [op.action.value, fault, start]),
  );
  expect(drawn).toEqual([
    ["calm", "none", 0],
    ["into", "kill", 1000],
    ["out", "kill", 1500],
    ["last", "none", 4000],
  ]);
  expect(slices.at(-1).end).toBe(4500);
  expect(figuresByFault(history, episodes, [])).toMatchObject([
    { fault: "none", operations: 2, lastedMs: 2500, answeredPerSecond: 0.8, failedPerSecond: 0 },
    { fault: "kill", operations: 2, answeredPerSecond: 1, failedPerSecond: 1 },
    { fault: "pause", operations: 0, answeredPerSecond: 0 },
  ]);
});

test("the report keeps text as text, and loads nothing", () => {
  const hostile = '"><script>alert(1)</script>';
  const history = [get(0, 1, hostile)];
  const page = renderReport({
    settings: { seed: 1, peers: 3, durationMs: 1000, rate: 100, faults: ["kill"], tables: ["quorum"] },
    passed: false,
    history,
    episodes: [{ kind: "kill", description: hostile, start: 0, end: 500 }],
    violations: judge(history),
    problems: [hostile],
  });
  expect(page).toContain("&#60;script&#62;");
  expect(page).not.toMatch(/<script|https?:|NaN|Infinity/);
});
