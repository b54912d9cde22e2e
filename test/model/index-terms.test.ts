import { expect, test } from "vitest";
import { JsonNumber } from "../../src/model/decimal.js";
import { compareScalars } from "../../src/model/document.js";
import { partOf } from "../../src/model/index-terms.js";

const SIZES = ["1", "1.0", "1.5", "1.55", "10", "0.1", "9007199254740992", "9007199254740993", `1.${"0".repeat(300)}1`];
const POWERS = ["", "e-400", "e-102", "e-101", "e-100", "e98", "e99", "e100", "e400", "e999999999999"];
const numbers = SIZES.flatMap((size) => POWERS.flatMap((power) => [size + power, `-${size}${power}`]));
const VALUES = [
  null,
  false,
  true,
  "",
  "\0",
  "a",
  "a\0",
  "\uffff",
  "😀",
  ...["0", "-0.0", ...numbers].map((text) => new JsonNumber(text)),
];
const order = (a, b) => (a === b ? 0 : a < b ? -1 : 1);

test("parts are ordered exactly as their values, and cutting them never reverses two", () => {
  const sorted = VALUES.toSorted(compareScalars);
  for (const [at, b] of sorted.slice(1).entries()) {
    const a = sorted[at];
    expect(order(partOf({}, a), partOf({}, b)), `${a} and ${b}`).toBe(Math.sign(compareScalars(a, b)) || 0);
    expect(order(partOf({}, a, 8), partOf({}, b, 8))).toBeLessThanOrEqual(0);
    expect(partOf({}, a).indexOf("\0")).toBe(partOf({}, a).length - 1);
  }
});
