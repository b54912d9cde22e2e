import fc from "fast-check";
import { expect, test } from "vitest";
import { Reader, Writer } from "../../src/base/bytes.js";
import { commandOf } from "../../src/model/command.js";
import { readCommand, writeCommand } from "../../src/model/command-format.js";
import { holds } from "../../src/model/condition.js";
import { addDecimals, JsonNumber } from "../../src/model/decimal.js";
import { applyDeltas, checkDelta, deltaOf, rebase } from "../../src/model/delta.js";
import { compareScalars } from "../../src/model/document.js";
import { parseDocument, printDocument } from "../../src/model/document-text.js";
import { evaluate, Value } from "../../src/model/evaluate.js";
import { compilePatch, mergePatchOf } from "../../src/model/patch-source.js";
import { parsePath, printPath } from "../../src/model/path.js";
import { compileWhere } from "../../src/model/where.js";

const SEEDED = { seed: 16, numRuns: 300 };
const number = (text) => new JsonNumber(text);
const patchOf = (patch) => compilePatch(parseDocument(typeof patch === "string" ? patch : JSON.stringify(patch)));

/** The new JSON, or the outcome. Either way the value that was given must be as it was. */
function patched(json, patch) {
  const value = new Value({ kind: "json", expiresAt: 0, bytes: Buffer.from(json) });
  const effect = evaluate(commandOf({ kind: "patch", patch: patchOf(patch), upsert: false }), { version: 1, value }, 0);
  expect(printDocument(value.document)).toBe(printDocument(parseDocument(json)));
  return effect.value?.content.bytes.toString() ?? effect.outcome;
}

test("a document prints as the JSON that it was read from, at any depth", () => {
  const roundTrip = (value) => {
    expect(printDocument(parseDocument(JSON.stringify(value, null, 1)))).toBe(JSON.stringify(value));
  };
  fc.assert(fc.property(fc.jsonValue({ stringUnit: "binary" }), roundTrip), SEEDED);
  const deep = `${'[{"":'.repeat(50_000)}"\\\\"${"}]".repeat(50_000)}`;
  expect(printDocument(parseDocument(deep))).toBe(deep);
});

test("a patch leaves every other byte of meaning alone", () => {
  const rest = '"id":9007199254740993,"price":1.10,"__proto__":{"x":-0},"10":1E+400,"2":"\\ud800","":[0.0]';
  expect(patched(`{"n":1,${rest}}`, { add: { n: 1 } })).toBe(`{"n":2,${rest}}`);
  expect(patched("{}", '{"set":{"__proto__.polluted":1.50,"constructor.prototype.a":1}}')).toBe(
    '{"__proto__":{"polluted":1.50},"constructor":{"prototype":{"a":1}}}',
  );
  expect({}.polluted).toBeUndefined();
});

test.each([
  ['{"a":[0,1,2,3]}', { remove: ["a[0]", "a[2]", "a[9]", "b.c"], set: { "a[3]": "x" } }, '{"a":[1,"x"]}'],
  ['{"a.b":{"c":[]}}', { append: { "a\\.b.c": [1, [2]], d: [] } }, '{"a.b":{"c":[1,[2]]},"d":[]}'],
  ['[{"n":0.1}]', { add: { "[0].n": 0.2 } }, '[{"n":0.3}]'],
  ['{"a":null}', { remove: ["a.b"] }, '{"a":null}'],
  ['{"a":1}', { set: { z: 1, "a.b": 1 } }, "bad-path"],
  ['{"a":[1]}', { set: { "a[1]": 1 } }, "bad-path"],
  ['{"a":[1]}', { remove: ["a.0"] }, "bad-path"],
  ["{}", { set: { "a[0].b": 1 } }, "bad-path"],
  ['{"a":"1"}', { add: { a: 1 } }, "wrong-type"],
  ['{"a":null}', { append: { a: [1] } }, "wrong-type"],
  ['{"a":1e999999999}', { add: { a: 1 } }, "overflow"],
  ['{"a":1e-999999999}', { add: { a: 1 } }, "overflow"],
])("%s patched by %j", (json, patch, expected) => {
  expect(patched(json, patch)).toBe(expected);
});

test("patches past the limits are refused", () => {
  const paths = (count) => ({ remove: Array.from({ length: count }, (_, at) => `f${at}`) });
  const deep = (steps) => ({ set: { [Array(steps).fill("a").join(".")]: 1 } });
  const nested = (depth) => parseDocument(`${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`);
  expect(() => [patchOf(paths(256)), patchOf(deep(32)), mergePatchOf(nested(32))]).not.toThrow();
  expect(() => patchOf(paths(257))).toThrow(/limit is 256/);
  expect(() => patchOf(deep(33))).toThrow(/limit is 32/);
  expect(() => mergePatchOf(nested(33))).toThrow(/limit is 32/);
  expect(() => patchOf({ set: { a: 1, ab: 1 }, remove: ["a.b"] })).toThrow(/a and a.b overlap/);
  expect(() => patchOf({ append: { a: 1 } })).toThrow(/array of new elements/);
  const full = JSON.stringify({ a: "x".repeat(2 ** 20 - 14) });
  expect(patched(full, { set: { b: 1 } })).toHaveLength(2 ** 20);
  expect(patched(full, { set: { b: 10 } })).toBe("too-large");
});

test("paths read back, and bad ones are refused", () => {
  const path = fc.array(fc.oneof(fc.string({ minLength: 1 }), fc.nat(99)), { minLength: 1 });
  fc.assert(
    fc.property(path, (steps) => void expect(parsePath(printPath(steps))).toEqual(steps)),
    SEEDED,
  );
  for (const bad of ["", ".a", "a.", "a..b", "a[", "a[-1]", "a[01]", "a[0]b", "a\\"]) {
    expect(() => parsePath(bad), bad).toThrow(/not a path/);
  }
});

test("decimals compare and add exactly, however they are spelt", () => {
  const decimal = fc.tuple(fc.bigInt(-(10n ** 25n), 10n ** 25n), fc.integer({ min: -20, max: 20 }));
  const agrees = ([a, i], [b, j], isNear) => {
    if (isNear) [b, j] = [a * 1000n + (b % 2n), i - 3];
    const [x, y] = [a * 10n ** BigInt(i + 30), b * 10n ** BigInt(j + 30)];
    const [first, second] = [number(`${a}e${i}`), number(`${b}E${j}`)];
    expect(Math.sign(compareScalars(first, second)) || 0).toBe(x < y ? -1 : x > y ? 1 : 0);
    expect(compareScalars(addDecimals(first, second), number(`${x + y}e-30`))).toBe(0);
  };
  fc.assert(fc.property(decimal, decimal, fc.boolean(), agrees), SEEDED);
  const order = [null, false, true, number("-1e999"), number("-0"), number("1e-999"), "", "a", "\uffff", "😀"];
  expect(order.toReversed().sort(compareScalars)).toEqual(order);
});

const DOCUMENT = parseDocument(
  '{"n":1.0,"s":"abc","z":null,"t":true,"list":[1,9,{"x":[2]}],"none":[],"big":9007199254740993}',
);

test.each([
  [{ n: 1, s: { prefix: "ab", ne: "ab" }, z: null, t: true }, true],
  [{ list: [9, 1], "list.x": 2, "list[1]": { in: [9, "9"] }, none: { exists: true } }, true],
  [{ missing: { ne: 1, exists: false }, n: { lt: Infinity }, big: { gt: 9007199254740992 } }, true],
  [["n>=1", "s^=a", "t!=false", 's in ["abc"]', "z exists", "q missing"], true],
  [["n>=1", "n>1", "n>=0"], false],
  [["n<=1", "n<2", "n>0", "n>=1"], true],
  [{ missing: null }, false],
  [{ n: "1" }, false],
  [{ s: { gt: 0 } }, false],
  [{ list: { gt: 1, lt: 9 } }, false],
  [{ list: { ne: 9 } }, false],
  [['n="1"'], false],
])("the condition %j, also after the wire", (where, expected) => {
  const command = commandOf(
    { kind: "patch", patch: patchOf({ add: { a: 1 } }), upsert: true },
    { condition: compileWhere(where) },
  );
  const bytes = writeCommand(new Writer(), command).finish();
  expect(readCommand(new Reader(bytes))).toEqual(command);
  expect(holds(command.condition, DOCUMENT)).toBe(expected);
  for (let end = 0; end < bytes.length; end++)
    expect(() => readCommand(new Reader(bytes, 0, end))).toThrow(/Malformed/);
});

test.each([
  [{ a: { gt: 2, lte: 2 } }, /never match/],
  [{ a: { gt: 1, lt: "z" } }, /never match/],
  [{ a: { in: [] } }, /never match/],
  [{ a: { eq: 1, ne: 1 } }, /never match/],
  [{ a: { exists: false, gt: 1 } }, /never match/],
  [{ a: undefined }, /not undefined/],
  [{ a: { gte: Number.NaN } }, /not NaN/],
  [{ a: new Date() }, /this object/],
  [{ owner: { name: "Ada" } }, /"owner.name"/],
  [{}, /1 to 32/],
])("the condition %j is refused", (where, cause) => {
  expect(() => compileWhere(where)).toThrow(cause);
});

test("a delta gives its value back after any run of new bases, and so does a chain of them", () => {
  const runs = fc.constantFrom(
    "a",
    "b",
    "c".repeat(40),
    "0123456789".repeat(5),
    "the quick brown fox jumps over the dog",
  );
  const bytes = fc.array(runs, { maxLength: 12 }).map((parts) => Buffer.from(parts.join("")));
  const survives = (value, bases) => {
    const chain = bases.map((base, at) => deltaOf(bases[at - 1] ?? value, base));
    const delta = chain.reduce((sum, step) => rebase(sum, step));
    const last = bases.at(-1);
    expect(checkDelta(delta, last.length)).toBe(value.length);
    expect([applyDeltas([delta], last), applyDeltas(chain.reverse(), last)].map(String)).toEqual(
      [value, value].map(String),
    );
  };
  fc.assert(fc.property(bytes, fc.array(bytes, { minLength: 1 }), survives), { ...SEEDED, numRuns: 1000 });
  expect(() => checkDelta(deltaOf(Buffer.from("abcd"), Buffer.from("abcde")), 3)).toThrow(/past its base/);
});

test("a delta is about as long as what was replaced, wherever that lies", () => {
  const rows = Array.from({ length: 3000 }, (_, id) => ({ id, state: "open", note: "the same in each of the rows" }));
  const versions = [Buffer.from(JSON.stringify({ a: 9, rows, z: 9 }))];
  for (let at = 0; at < 100; at++) {
    rows[29 * at].state = at % 2 ? "paid in full" : "x";
    versions.unshift(Buffer.from(JSON.stringify({ a: 10 + at, rows, z: 10 + at })));
  }
  const chain = versions.slice(1).map((value, at) => deltaOf(value, versions[at]));
  expect(Math.max(...chain.map(({ length }) => length))).toBeLessThan(200);
  expect(applyDeltas(chain, versions[0]).equals(versions[100])).toBe(true);
});

test("one alternative of an $or must hold, as an object and as text", () => {
  const documents = ['{"a":1,"b":1}', '{"a":1,"c":3}', '{"a":1,"b":2}', '{"b":1}'].map((json) => parseDocument(json));
  const $or = [{ b: 1 }, { b: { exists: false }, c: { gt: 2 } }];
  for (const where of [{ a: 1, $or }, ["a=1", `$or ${JSON.stringify($or)}`]]) {
    expect(documents.map((document) => holds(compileWhere(where), document))).toEqual([true, true, false, false]);
  }
  expect(holds(compileWhere({ $or: ["x"] }), parseDocument('{"$or":["x"]}'))).toBe(true);
  expect(() => compileWhere({ $or: [] })).toThrow(/empty/);
  expect(() => compileWhere({ $or: [{ a: 1 }, {}] })).toThrow(/not 0/);
  expect(() => compileWhere({ $or: [{ $or }] })).toThrow(/nested/);
  expect(() => compileWhere({ a: 1, $or: Array(32).fill({ b: 1 }) })).toThrow(/not 33/);
  expect(() => compileWhere(['$or [{"a":1,"a":2}]'])).toThrow(/repeated/);
  expect(() => compileWhere({ a: { $base64: "A" } })).toThrow(/base64/);
});
