import fc from "fast-check";
import { expect, test } from "vitest";
import { parseItem } from "../../src/dashboard/items.js";
import { indented, membersOf, partsOf } from "../../src/dashboard/json-text.js";

test("any JSON is split and indented as the built-in functions would", () => {
  const check = (values, spacing) => {
    const json = JSON.stringify(values, null, spacing);
    const plain = JSON.parse(json);
    expect(partsOf(json).map((part) => JSON.parse(part))).toEqual(plain);
    expect(indented(json, Infinity)).toBe(JSON.stringify(plain, null, 2));
  };
  fc.assert(fc.property(fc.array(fc.jsonValue({ maxDepth: 4 })), fc.nat(2), check), { seed: 1 });
});

test("numbers and the order of members stay as they were stored", () => {
  const json = '{"id":1234567890123456789,"2":1.0,"1":-0.0}';
  expect(membersOf(`{"value": ${json}}`)).toEqual({ value: json });
  expect(indented(json, Infinity).replace(/\s/g, "")).toBe(json);
});

test("a value of the largest size, however deep, is cut at the limit", () => {
  const deep = "[".repeat(500_000) + "]".repeat(500_000);
  expect(indented(deep, 1000).length).toBeLessThan(1100);
  expect(partsOf(`["${"\\n".repeat(500_000)}"]`)).toHaveLength(1);
});

test("an item has no value, one, or those of a conflict", () => {
  const valuesOf = (rest) => parseItem(`{"key":"k","version":"v"${rest}}`).values;
  expect(valuesOf("")).toEqual([]);
  expect(valuesOf(',"kind":"text","value":"a\\nb"')).toEqual([{ kind: "text", text: "a\nb" }]);
  expect(valuesOf(',"kinds":["json","binary"],"values":["a","AA=="]')).toEqual([
    { kind: "json", text: '"a"' },
    { kind: "binary", text: "AA==" },
  ]);
});
