import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeCursor, encodeCursor } from "../../src/client/listing/cursor.js";
import { keyAt, keyAtBoundary, positionIn, spansOfKey, startOfKey } from "../../src/ring/keys.js";
import { endedText, numberAt, numberBytes, textOf, utf8Of } from "../../src/ring/ordered-bytes.js";
import { contains } from "../../src/ring/position.js";
import { compare, KEYS } from "../replication/listing/model.js";

const check = (...args) => fc.assert(fc.property(...args), { seed: 6, numRuns: 500 });
const order = (a, b) => (a < b ? -1 : Number(a > b));
const text = fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: fc.constantFrom("\0", "\x01", "a", "😀") }));
const key = fc.oneof(text.filter(Boolean), fc.constantFrom(...KEYS));
const number = fc.double({ noNaN: true, noDefaultInfinity: true }).map((n) => n + 0);
const bytes = fc.uint8Array().map((array) => Buffer.from(array).toString("latin1"));
const layout = (options) => ({ id: 7, name: "t", options: { ordered: false, spread: 1, ...options } });

test("numbers come back, and their bytes compare as they do", () => {
  check(number, number, (a, b) => {
    expect(numberAt(`?${numberBytes(a)}`, 1)).toBe(a);
    expect(order(numberBytes(a), numberBytes(b))).toBe(order(a, b));
  });
  expect(numberBytes(-0)).toBe(numberBytes(0));
});

test("text comes back, and compares by UTF-8 whatever follows its end", () => {
  check(text, text, bytes, bytes, (a, b, afterA, afterB) => {
    expect(textOf(utf8Of(a))).toBe(a);
    const expected = compare(a, b) || order(afterA, afterB);
    expect(order(endedText(utf8Of(a)) + afterA, endedText(utf8Of(b)) + afterB)).toBe(expected);
  });
});

test.each([
  ["string", text],
  ["number", number],
])("a key and a %s sort key come back, lie among that key's items alone, and keep their order", (sort, sorts) => {
  const [ordered, spread] = [layout({ sort, ordered: true }), layout({ sort, spread: 5 })];
  check(fc.tuple(key, sorts), fc.tuple(key, sorts), (a, b) => {
    for (const table of [ordered, spread]) {
      const position = positionIn(table, a);
      expect(keyAt(table, position)).toEqual({ key: a[0], sort: a[1] });
      expect(spansOfKey(table, a[0]).filter((span) => contains(span, position))).toHaveLength(1);
      expect(spansOfKey(table, b[0]).some((span) => contains(span, position))).toBe(a[0] === b[0]);
      expect(keyAtBoundary(table, startOfKey(table, a[0]))).toEqual({ key: a[0] });
      expect(keyAtBoundary(table, position)).toEqual({ key: a[0], ...(a[1] !== "" && { sort: a[1] }) });
    }
    const expected = Math.sign(compare(a[0], b[0]) || compare(a[1], b[1])) + 0;
    expect(order(positionIn(ordered, a), positionIn(ordered, b))).toBe(expected);
  });
});

test("a cursor comes back, but not with a character changed, added or taken away", () => {
  check(bytes, fc.nat(), fc.constantFrom("", "A", "_", "AA", "=", " "), (place, index, replacement) => {
    const cursor = encodeCursor(place, "query");
    expect(decodeCursor(cursor, "query")).toBe(place);
    const at = index % (cursor.length + 1);
    const changed = cursor.slice(0, at) + replacement + cursor.slice(at + 1);
    if (changed !== cursor) expect(() => decodeCursor(changed, "query")).toThrow(/damaged/);
  });
});
