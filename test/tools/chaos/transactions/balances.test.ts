import { expect, test } from "vitest";
import { describeViolation } from "../../../../src/tools/chaos/history.js";
import { checkTransfers, checkWriteSkew, type View } from "../../../../src/tools/chaos/transactions/balances.js";

const view = (balances: Record<string, number>, reader: View["reader"] = 1): View => ({
  ...{ table: "t", start: 0, end: 1, reader },
  balances: new Map(Object.entries(balances)),
});

test("a view of the accounts must have the whole sum, every account and no overdraft", () => {
  const check = (...views: View[]) => checkTransfers(views, ["a", "b"], 100).map(describeViolation);
  expect(check(view({ a: 100, b: 0 }), view({ a: 30, b: 70 }, "backup"))).toEqual([]);
  expect(check(view({ a: 30, b: 50 }, "backup"))).toEqual([
    "broken sum in t/*: The accounts add up to 80, and not to 100\n  0.0000s to 0.0010s  backup  read a 30, b 50",
  ]);
  expect(check(view({ a: 100 }))).toEqual([expect.stringContaining("t/b: The account is missing")]);
  expect(check(view({ a: 110, b: -10 }))).toEqual([expect.stringContaining("t/b: The account is overdrawn")]);
});

test("one account of a group may be below zero, but not the group", () => {
  const check = (...views: View[]) => checkWriteSkew(views, [["a", "b"]]).map(describeViolation);
  expect(check(view({ a: -50, b: 50 }), view({ a: -50 }))).toEqual([]);
  expect(check(view({ a: -50, b: 40, c: 99 }))).toEqual([expect.stringContaining("write skew in t/a+b")]);
});
