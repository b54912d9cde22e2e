import fc from "fast-check";
import { expect, test } from "vitest";
import { checkIndexKeys, contentOf, itemIn, itemSize, rulesOf } from "../../src/dynamodb/values/items.js";
import { attributesAt, keyOf, sortText } from "../../src/dynamodb/values/keys.js";
import { printItem, wireItem } from "../../src/dynamodb/values/print.js";
import { readItem, readValue } from "../../src/dynamodb/values/read.js";
import { transcode, transcodeRun } from "../../src/dynamodb/values/transcode.js";
import { compareScalars } from "../../src/model/document.js";
import { numberSize } from "../../src/model/document-size.js";
import { parseDocument, printDocument } from "../../src/model/document-text.js";
import { partOf } from "../../src/model/index-terms.js";
import {
  isStorable,
  order,
  SCALARS,
  SEEDED,
  scaled,
  spelledNumbers,
  unscaled,
  valuesWith,
} from "./attribute-values.js";

const stored = (wire) => contentOf(readItem(wire)).bytes;
const nested = (depth) => (depth === 1 ? { S: "leaf" } : { L: [nested(depth - 1)] });

test("a number is stored exactly in one spelling, or refused", () => {
  const check = (N) => {
    if (isStorable(scaled(N))) expect(stored({ n: { N } }).toString()).toBe(`{"n":${unscaled(scaled(N))}}`);
    else expect(() => readValue({ N })).toThrow(/38 significant|1E\+126|1E-130/);
  };
  const examples = ["-0", "0e999", "1e-130", "9e-131", `9.${"9".repeat(37)}e125`, "1e126", "1".repeat(39)].map((N) => [
    N,
  ]);
  fc.assert(fc.property(spelledNumbers, check), { ...SEEDED, examples });
});

test("every item comes back as it was put, even one that looks like a stored set or binary", () => {
  const { item } = valuesWith(["a", "$base64", "$$base64", "$setOf", "$$setOf", "__proto__"]);
  const lookalikes = [{ $base64: { S: "AQID" } }, { a: { M: { $$setOf: { L: [{ B: "" }] } } } }];
  const check = (wire) => {
    expect(wireItem(itemIn(stored(wire)))).toEqual(wire);
  };
  fc.assert(fc.property(item, check), { ...SEEDED, examples: lookalikes.map((one) => [one]) });
  expect(stored({ b: { B: "AQID" }, s: { NS: ["10", "9.0"] }, m: { M: { x: { NULL: true } } } }).toString()).toBe(
    '{"b":{"$base64":"AQID"},"s":{"$setOf":[9,10]},"m":{"x":null}}',
  );
});

test("the short cut from stored bytes gives what the long way does, or nothing, whatever the bytes", () => {
  const { item } = valuesWith(["a", "b\n", "$base64"]);
  const damage = fc.option(fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom(...'"\\,:[]{}0-.e t', "")), { freq: 2 });
  let taken = 0;
  const check = (wire, splice) => {
    const characters = [...stored(wire).toString()];
    if (splice) characters.splice(splice[0] % characters.length, splice[1], splice[2]);
    const bytes = Buffer.from(characters.join(""));
    const short = transcode(bytes);
    if (!short) return;
    taken++;
    expect(short).toEqual({ json: printItem(itemIn(bytes)), size: itemSize(itemIn(bytes)) });
  };
  fc.assert(fc.property(item, damage, check), { ...SEEDED, numRuns: 3000 });
  expect(taken).toBeGreaterThan(500);
  const dense = Buffer.from(`{"a":[${Array(2044).fill(1)}]}`);
  expect(transcode(dense).json).toBe(printItem(itemIn(dense)));
});

test("a run of items ends before one that it cannot copy or that fills its room, and at a bounded length", () => {
  const runOf = (items, room = Number.POSITIVE_INFINITY) => transcodeRun((at) => items[at], 0, room);
  const [a, b, set] = [{ a: { S: "é" } }, { b: { N: "-12" } }, { c: { SS: ["x"] } }].map(stored);
  const both = { json: '{"a":{"S":"é"}},{"b":{"N":"-12"}}', size: 7, count: 2 };
  expect([runOf([a, b]), runOf([a, b, set, a]), runOf([a, b, a], 10)]).toEqual([both, both, both]);
  expect([runOf([]), runOf([set, a]), runOf([a], 3)]).toEqual([undefined, undefined, undefined]);
  const dense = Buffer.from(`{"a":[${Array(2044).fill(1)}]}`);
  expect(runOf(Array(9).fill(dense))).toMatchObject({ json: Array(2).fill(transcode(dense).json).join(), count: 2 });
});

test("a whole number has one size however it is spelt", () => {
  const numbers = Array.from({ length: 1200 }, (_, number) => number);
  expect(numbers.map((number) => numberSize(`${number}`))).toEqual(numbers.map((number) => numberSize(`${number}.0`)));
});

test("JSON that only resembles a tag is left as it is", () => {
  const tags = ['"$base64":"AQI"', '"$base64":"AR=="', '"$$base64":"AQID"', '"$setOf":[2,1]', '"$setOf":[1,"a"]'];
  for (const json of [...tags, '"$setOf":[]', '"$setOf":[1.0,2]'].map((member) => `[{${member}}]`)) {
    expect(printDocument(parseDocument(json))).toBe(json);
  }
});

test.each(["S", "N", "B"])("keys of type %s sort as their values do, in a table and in an index", (type) => {
  const schema = { hash: { name: "h", type }, range: { name: "r", type } };
  const values = SCALARS[type].filter((text) => text !== "").map((text) => ({ [type]: text }));
  const check = (a, b) => {
    const [x, y] = [readValue(a), readValue(b)];
    const bytesInOrder = (bytes) => Buffer.compare(bytes(x), bytes(y));
    expect(bytesInOrder((value) => Buffer.from(sortText(value)))).toBe(order(a, b));
    expect(bytesInOrder((value) => Buffer.from(partOf({}, value), "latin1"))).toBe(order(a, b));
    expect(Math.sign(compareScalars(x, y)) || 0).toBe(order(a, b));
    const [key, sort] = keyOf(schema, readItem({ h: a, r: b }));
    expect(wireItem(attributesAt(schema, { key, sort }))).toEqual({ h: a, r: b });
  };
  fc.assert(fc.property(values, values, check), SEEDED);
});

test.each([
  [{ S: "é😀" }, 6],
  [{ B: "AQID" }, 3],
  [{ N: "0" }, 1],
  [{ N: "1200" }, 2],
  [{ N: "120" }, 3],
  [{ N: "-0.05" }, 3],
  [{ N: "9".repeat(38) }, 20],
  [{ NULL: true }, 1],
  [{ SS: ["ab", "c"] }, 3],
  [{ L: [] }, 3],
  [{ L: [{ BOOL: true }, { M: { ab: { S: "c" } } }] }, 13],
])("%j has the size %i", (value, size) => expect(itemSize(readItem({ abc: value }))).toBe(3 + size));

test("an item may have exactly 400 KB, and 32 levels", () => {
  expect(stored({ a: { S: "x".repeat(409_599) } }).length).toBeGreaterThan(409_600);
  expect(() => stored({ a: { S: "x".repeat(409_600) } })).toThrow(/400 KB/);
  expect(() => stored({ a: { S: "\0".repeat(200_000) } })).toThrow(/1 MiB/);
  expect(wireItem(itemIn(stored({ a: nested(32) })))).toEqual({ a: nested(32) });
  expect(() => readValue(nested(33))).toThrow(/32 levels/);
  const endless = JSON.parse(`${'{"L":['.repeat(100_000)}${"]}".repeat(100_000)}`);
  expect(() => readValue(endless)).toThrow(/32 levels/);
});

test.each([
  ...[{}, null, { S: "a", N: "1" }, { NULL: false }, { SS: [] }, { NS: ["1", "1.0"] }, { BS: ["AQ==", "AR=="] }].map(
    (wire) => [wire, "ValidationException"],
  ),
  ...["", ".", "1e", " 1", "0x10", "NaN", `1e${"9".repeat(400)}`].map((N) => [{ N }, "ValidationException"]),
  [{ M: { "": { S: "a" } } }, "ValidationException"],
  ...["a", [], { S: 1 }, { N: 1 }, { B: "A" }, { B: "AQ!=" }, { BOOL: "true" }, { L: {} }, { M: [] }, { SS: [1] }].map(
    (wire) => [wire, "SerializationException"],
  ),
])("the value %j is a %s", (wire, type) => expect(() => readValue(wire)).toThrow(expect.objectContaining({ type })));

test("a key must fit its schema, and so must an index's", () => {
  const schema = { hash: { name: "h", type: "S" }, range: { name: "r", type: "B" } };
  const [h, r] = [{ S: "é".repeat(1024) }, { B: Buffer.alloc(1024).toString("base64") }];
  expect(keyOf(schema, readItem({ h, r }))).toEqual([h.S, "00".repeat(1024)]);
  const unfit = [{ S: `${h.S}x` }, { S: "" }, { S: "\ud800" }, { N: "1" }, { L: [h] }].map((other) => ({
    h: other,
    r,
  }));
  for (const wire of [...unfit, { h, r: { B: Buffer.alloc(1025).toString("base64") } }]) {
    expect(() => keyOf(schema, readItem(wire))).toThrow(/key/);
    expect(() => checkIndexKeys(readItem(wire), rulesOf([schema]))).toThrow(/index key/);
  }
  for (const wire of [{ h }, { h, r, more: h }]) {
    expect(() => keyOf(schema, readItem(wire))).toThrow(/does not match the schema/);
    checkIndexKeys(readItem(wire), rulesOf([schema]));
  }
});
