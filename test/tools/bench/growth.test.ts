import { expect, test } from "vitest";
import { judgeGrowth } from "../../../bench/soak/growth.js";

const grew = (windows) => judgeGrowth(windows, { share: 0.1, amount: 2 }).grew;

test("a steady leak is growth", () => {
  expect(grew([100, 105, 110, 115, 120, 125, 130, 135, 140, 145])).toBe(true);
});

test("a step that stays is growth", () => {
  expect(grew([100, 100, 100, 100, 100, 100, 100, 100, 113, 113])).toBe(true);
});

test("a warm-up, noise and one odd window are not", () => {
  expect(grew([20, 50, 80, 100, 96, 103, 99, 104, 98, 300])).toBe(false);
});

test("a window with no figure, or too few windows, cannot pass", () => {
  expect(() => grew([1, 1, 1, 1, 1, 1, 1, 1, 1, Number.NaN])).toThrow("Cannot judge");
  expect(() => grew([1, 1])).toThrow("Cannot judge");
});
