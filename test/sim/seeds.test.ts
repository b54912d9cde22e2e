import { expect, onTestFinished, test, vi } from "vitest";
import { Bearers } from "../../src/server/access/bearers.js";
import { Rights } from "../../src/server/access/rights.js";
import { describeFailure, runSeed } from "./run-seed.js";
import { FAULT_KINDS, LONG_EVERY } from "./scenario.js";

const SLICE = Array.from({ length: 12 }, (_, at) => at + 1).filter((seed) => seed % LONG_EVERY > 0);
/** A seed's meaning drifts with the code, so each of these faults also has a story in found.test.ts. */
const ONCE_FAILED: number[] = [4062];

test.each([...SLICE, ...ONCE_FAILED])("seed %i keeps every promise", async (seed) => {
  const outcome = await runSeed(seed);
  expect(outcome.problems, describeFailure(outcome)).toEqual([]);
});

test("a long seed keeps every promise, through rounds of faults and a quiet minute", { timeout: 300_000 }, async () => {
  const outcome = await runSeed(LONG_EVERY, { leastOperations: 10_000, haste: 1, quietsMs: [65_000] });
  expect(outcome.problems, describeFailure(outcome)).toEqual([]);
  expect(outcome.operations).toBeGreaterThanOrEqual(10_000);
  expect(outcome.simulatedMs).toBeGreaterThan(65_000);
});

test.each([1, 2])("seed %i survives a disaster, and restores a backup", async (seed) => {
  const outcome = await runSeed(seed, {
    tables: ["quorum", "sorted-strong"],
    faults: ["delay"],
    disaster: true,
    backups: true,
  });
  expect(outcome.problems, describeFailure(outcome)).toEqual([]);
  expect(outcome.counts["disaster: peers destroyed"]).toBeGreaterThan(0);
  expect(outcome.counts["restore: undisturbed, restored"]).toBe(1);
});

test.each([
  ["reads another table", Rights.prototype, "checkRead", /writer token's get in another table was served/],
  ["writes though read-only", Rights.prototype, "checkWriter", /reader token's put was served/],
  ["outlasts its removal", Bearers.prototype, "holdTo", /removed token's get was served/],
])("a token that %s is caught", async (_, owner, method, problem) => {
  const planted = vi.spyOn(owner, method).mockImplementation(() => {});
  onTestFinished(() => planted.mockRestore());
  const outcome = await runSeed(2, {
    tables: ["quorum"],
    faults: ["delay"],
    disaster: false,
    durationMs: 200,
    tokens: true,
  });
  expect(outcome.problems.join("\n")).toMatch(problem);
});

test("a seed replays exactly, whatever ran before it", async () => {
  const aim = { peers: 4, faults: FAULT_KINDS, strikes: 12, durationMs: 1500, haste: 50, backups: true };
  const first = await runSeed(1, aim);
  const other = await runSeed(2, aim);
  expect(await runSeed(1, aim)).toEqual(first);
  expect(other.digest).not.toBe(first.digest);
});
