import { expect, test } from "vitest";
import { Tally } from "../../src/forwarding/tally.js";

const STILL = { replicas: [..."abc"] };
const MOVING = { replicas: [..."abc"], next: [..."bcd"] };

/** The result after each vote. */
function results(tally, votes) {
  return votes.split(", ").map((vote) => {
    tally.count(...vote.split(" "));
    return tally.result;
  });
}

test.each([
  ["a majority wins, whatever the rest say", STILL, undefined, "a agreed, b agreed, c failed", "pending won won"],
  ["a vote is lost once too few are left", STILL, undefined, "a failed, b failed, c agreed", "pending lost lost"],
  ["a slow peer may still agree", STILL, 2, "a failed, b slow, c agreed, b agreed", "pending pending pending won"],
  ["a slow peer may still fail", STILL, 3, "a slow, a failed", "pending lost"],
  ["a quorum of one needs any one", STILL, 1, "a failed, b failed, c agreed", "pending pending won"],
  ["a moving range needs both its lists", MOVING, undefined, "a agreed, b agreed, d agreed", "pending pending won"],
  ["a moving range is lost with either list", MOVING, undefined, "c failed, d failed", "pending lost"],
  ["a peer outside the range adds nothing", STILL, undefined, "a agreed, z agreed", "pending pending"],
])("%s", (_, range, quorum, votes, expected) => {
  expect(results(new Tally(range, quorum), votes)).toEqual(expected.split(" "));
});

test("peers that need not be asked count from the start", () => {
  expect(new Tally(STILL, undefined, ["a", "c"]).result).toBe("won");
});

test.each(["a agreed, a agreed", "a agreed, a failed", "a failed, a agreed"])("a peer is counted once: %s", (votes) => {
  expect(() => results(new Tally(STILL, undefined), votes)).toThrow("counted once");
});
