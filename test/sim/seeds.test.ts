import { expect, test } from "vitest";
import { describeFailure, runSeed } from "./run-seed.js";
import { FAULT_KINDS } from "./scenario.js";

const SLICE = Array.from({ length: 12 }, (_, at) => at + 1);
/** A seed's meaning drifts with the code, so each of these faults also has a story in found.test.ts. */
const ONCE_FAILED: number[] = [4062];

test.each([...SLICE, ...ONCE_FAILED])("seed %i keeps every promise", async (seed) => {
  const outcome = await runSeed(seed);
  expect(outcome.problems, describeFailure(outcome)).toEqual([]);
});

test("a seed replays exactly, whatever ran before it", async () => {
  const aim = { peers: 4, faults: FAULT_KINDS, strikes: 12, durationMs: 1500, haste: 50 };
  const first = await runSeed(1, aim);
  const other = await runSeed(2, aim);
  expect(await runSeed(1, aim)).toEqual(first);
  expect(other.digest).not.toBe(first.digest);
});
