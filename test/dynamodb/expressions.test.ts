import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { DynamoError } from "../../src/dynamodb/errors.js";
import { Bindings } from "../../src/dynamodb/expressions/bindings.js";
import { attributesIn, compileCondition } from "../../src/dynamodb/expressions/condition.js";
import { compileKeyCondition, keyRangeOf } from "../../src/dynamodb/expressions/key-condition.js";
import {
  compileExpected,
  compileFilter,
  compileKeyConditions,
} from "../../src/dynamodb/expressions/legacy-conditions.js";
import { compileAttributeUpdates } from "../../src/dynamodb/expressions/legacy-updates.js";
import { CONDITIONS, MAX_CACHED_LENGTH } from "../../src/dynamodb/expressions/parses.js";
import {
  compileAttributesToGet,
  compileProjection,
  project,
  updatedIn,
} from "../../src/dynamodb/expressions/projection.js";
import { Tokens } from "../../src/dynamodb/expressions/tokens.js";
import { changeOf, compileUpdate } from "../../src/dynamodb/expressions/update.js";
import { rulesOf } from "../../src/dynamodb/values/items.js";
import { wireItem } from "../../src/dynamodb/values/print.js";
import { readItem } from "../../src/dynamodb/values/read.js";
import { commandOf } from "../../src/model/command.js";
import { SEEDED } from "./attribute-values.js";
import { meets, run, updated } from "./owner.js";

const [ONE, TWO, TEXT] = [{ N: "1" }, { N: "2" }, { S: "text" }];
const VALUES = { ":n": ONE, ":two": TWO, ":s": TEXT, ":e": { S: "" }, ":l": { L: [ONE] }, ":ss": { SS: ["a"] } };
const SCHEMA = { hash: { name: "h", type: "S" }, range: { name: "r", type: "N" } };
const bindings = (values = VALUES) => new Bindings({ "#a": "a", "#dot": "a.b" }, values);
const COMPILERS = {
  condition: (text, values) => compileCondition(text, bindings(values), "ConditionExpression"),
  update: (text, values) => compileUpdate(text, bindings(values)),
  projection: (text) => compileProjection(text, bindings()),
  key: (text) => keyRangeOf(compileKeyCondition(text, bindings()), SCHEMA),
};
const { condition, update, projection } = COMPILERS;

test.each([
  ["condition", " ", /empty/],
  ["condition", `a = :n${" ".repeat(4091)}`, /4097 bytes/],
  ["condition", "a = 1", /after "=": expected an attribute name, but found "1"/],
  ["condition", "a = :n b", /expected the end/],
  ["condition", "a", /not a condition/],
  ["condition", "_a = :n", /syntax error/],
  ["condition", "a.Status = :n", /Status is a reserved keyword/],
  ["condition", "#b = :n", /"#b" is not defined in ExpressionAttributeNames/],
  ["condition", "a = :x", /":x" is not defined in ExpressionAttributeValues/],
  ["condition", "((a = :n))", /redundant/],
  ["condition", "size(a)", /gives a condition/],
  ["condition", "contains(a, :n) = :n", /gives a value/],
  ["condition", "a = if_not_exists(b, :n)", /gives a value/],
  ["condition", "begins_with(a)", /takes 2 operands/],
  ["condition", "begins_with(a, :n)", /operand type/],
  ["condition", "attribute_exists(:n)", /must be a path/],
  ["condition", "attribute_type(a, :s)", /one of S, N/],
  ["condition", "a < :l", /operand type/],
  ["condition", "a = #a", /distinct/],
  ["condition", "a BETWEEN :two AND :n", /lower bound/],
  ["condition", "a BETWEEN :n AND :s", /same type/],
  ["condition", `a IN (${Array(101).fill(":n")})`, /101 operands/],
  ["condition", `a${".b".repeat(32)} = :n`, /33 levels/],
  ["condition", "a[4294967296] = :n", /index/],
  ["condition", `${"NOT ".repeat(300)}a = :n`, /300 operators/],
  ["condition", "(".repeat(4096), /nested too deeply/],
  ["condition", "f(".repeat(2048), /300 operators/],
  ["update", "SET a = :n SET b = :n", /only once/],
  ["update", "SET a = :n + :n + :n", /syntax error/],
  ["update", "SET a = size(b)", /gives a value/],
  ["update", "SET a = b + :s", /operand type/],
  ["update", "SET a = list_append(b, :n)", /operand type/],
  ["update", "SET a.b = :n REMOVE #a", /overlaps/],
  ["update", "SET a.b = :n, a[0] = :n", /conflicts/],
  ["update", "ADD a b", /syntax error/],
  ["update", "ADD a :l", /operand type/],
  ["update", "DELETE a :n", /operand type/],
  ["projection", "a, #a", /duplicate/],
  ["projection", "a, :n", /syntax error/],
  ["key", "r = :n", /missing the partition key "h"/],
  ["key", "h > :s", /only with =/],
  ["key", "h = :n", /type S, not N/],
  ["key", "h = :e", /empty/],
  ["key", "h = :s AND r > :n AND r < :two", /one too many/],
  ["key", "h = :s AND a = :n", /one too many/],
  ...["h = :s OR r = :n", "h = :s AND r <> :n", "h.a = :s", "h = r", "h IN (:s)"].map((text) => [
    "key",
    text,
    /compares/,
  ]),
])("the %s expression %j is refused", (kind, text, message) => {
  expect(() => COMPILERS[kind](text)).toThrow(message);
  expect(() => COMPILERS[kind](text)).toThrow(expect.objectContaining({ type: "ValidationException" }));
});

test("placeholders must be well formed and used, and one parse serves other bindings", () => {
  for (const [names, values] of [[{}], [undefined, {}], [{ a: "a" }], [{ "#a": "" }], [undefined, { ":a b": ONE }]]) {
    expect(() => new Bindings(names, values)).toThrow(/empty|invalid key/);
  }
  const [first, second] = [
    new Bindings({ "#a": "x" }, { ":v": ONE }),
    new Bindings({ "#a": "y" }, { ":v": TWO, ":w": ONE }),
  ];
  const conditions = [first, second].map((own) => compileCondition("#a = :v", own, "FilterExpression"));
  expect(conditions.map((one) => meets({ y: TWO }, one))).toEqual([false, true]);
  first.checkAllUsed();
  expect(() => second.checkAllUsed()).toThrow(/:w, which is unused/);
  expect(meets({ "a.b": ONE }, condition("#dot = :n"))).toBe(true);
  expect([...attributesIn(condition("NOT a.x = b OR size(c[0]) > :n"))]).toEqual(["a", "b", "c"]);
  for (let n = 0; n < 100; n++) condition(`a${n} = :n`.padEnd(4000));
  expect(CONDITIONS.length).toBeLessThanOrEqual(MAX_CACHED_LENGTH);
});

test("an expression nested 149 deep is parsed in a number of steps that its length bounds", () => {
  const peek = vi.spyOn(Tokens.prototype, "peek");
  for (const wrap of [
    (inner) => `(a = :n AND ${inner})`,
    (inner) => `(${inner} AND (a) = :n)`,
    (inner) => `NOT (NOT (${inner}))`,
  ]) {
    const text = Array(149).fill(0).reduce(wrap, "a = :n");
    peek.mockClear();
    const compiled = condition(text);
    expect(peek.mock.calls.length).toBeLessThan(5 * text.length);
    expect([meets({ a: ONE }, compiled), meets({ a: TWO }, compiled)]).toEqual([true, false]);
  }
  peek.mockRestore();
  expect(meets({}, condition(`${"NOT (".repeat(299)}a <> :n${")".repeat(299)}`))).toBe(false);
  const appends = `SET a = ${"list_append(".repeat(149)}a${", :l)".repeat(149)}`;
  expect(updated({ a: { L: [] } }, update(appends)).a.L).toHaveLength(149);
});

test("any text is compiled or refused, and the owner can run whatever is compiled", () => {
  const words =
    `a b #a #x :n :s :l :ss ( ) ( ) [ ] 0 . , = <> < >= + - AND or NOT BETWEEN IN SET REMOVE ADD DELETE size( contains(
    begins_with( if_not_exists( list_append( attribute_exists( constructor( __proto__ # : é \ud800 \0`.split(/\s+/);
  const samples = [
    ["condition", "NOT ( a = :n OR size( b ) BETWEEN :n AND :n ) AND contains( a [ 0 ] , :s ) OR #a . b IN ( :n , b )"],
    ["update", "SET a = if_not_exists( a , :n ) + :n , b = list_append( b , :l ) REMOVE c [ 0 ] ADD d :n DELETE e :ss"],
    ["projection", "a . b , b [ 0 ] , #dot"],
    ["key", "h = :s AND ( r BETWEEN :n AND :two )"],
  ];
  const splices = fc.array(fc.tuple(fc.nat(40), fc.nat(3), fc.array(fc.constantFrom(...words), { maxLength: 2 })), {
    maxLength: 3,
  });
  const counts = { compiled: 0, refused: 0 };
  const check = ([kind, sample], edits) => {
    const tokens = sample.split(" ");
    for (const [at, count, added] of edits) tokens.splice(at % tokens.length, count, ...added);
    try {
      const compiled = COMPILERS[kind](tokens.join(" "));
      if (kind === "condition") meets({ a: ONE, b: { L: [TEXT] } }, compiled);
      if (kind === "update") updated({ a: ONE, b: { L: [] }, c: { L: [ONE] } }, compiled);
      counts.compiled++;
    } catch (error) {
      if (!(error instanceof DynamoError)) throw error;
      counts.refused++;
    }
  };
  fc.assert(fc.property(fc.constantFrom(...samples), splices, check), { ...SEEDED, numRuns: 10_000 });
  expect(Math.min(counts.compiled, counts.refused)).toBeGreaterThan(1000);
});

test("the owner holds an update's result to the limits, and to the types of index keys", () => {
  const big = { S: "x".repeat(300_000) };
  const copies = `SET ${Array.from({ length: 400 }, (_, n) => `a${n}=b`)}`;
  expect(updated({ b: big }, update(copies))).toMatch(/400 KB/);
  expect(run({ b: big }, commandOf(changeOf(update(copies), new Map()))).outcome).toBe("too-large");
  expect(() => update(copies.replaceAll("=b", "=:b"), { ":b": big })).toThrow(/2 MB/);
  const deep = Array(31)
    .fill(0)
    .reduce((value) => ({ L: [value] }), ONE);
  expect(updated({ b: deep }, update("SET a = b"))).toEqual({ a: deep, b: deep });
  expect(updated({ a: { M: {} }, b: deep }, update("SET a.b = b"))).toMatch(/32 levels/);
  const rules = rulesOf([SCHEMA]);
  expect(updated({}, update("SET r = :s"), rules)).toMatch(/"r" is an index key/);
  expect(updated({ a: { S: "" } }, update("SET h = a"), rules)).toMatch(/"h" is an index key/);
  expect(updated({ r: TEXT }, update("SET h = :s"), rules)).toEqual({ r: TEXT, h: TEXT });
  expect(() => changeOf(update("REMOVE h"), readItem({ h: TEXT }))).toThrow(/part of the key/);
});

test("an item expires at the time in its attribute, if that is a credible one", () => {
  const [now, rules] = [1_800_000_000_000, rulesOf([], "at")];
  const expiryOf = (item, change) => run(item, commandOf(change, { rules }), now).value.content.expiresAt;
  const times = [{ N: "1800000060.5" }, { N: "1799999999" }, { N: "3600" }, { N: "1e20" }, { S: "1800000060" }];
  expect(times.map((at) => expiryOf({ at }, { kind: "touch" }))).toEqual([now + 60_500, now - 1000, 0, 0, 0]);
  const after = (text) =>
    expiryOf({ at: times[0] }, changeOf(compileUpdate(text, new Bindings({ "#t": "at" }, VALUES)), new Map()));
  expect([after("ADD #t :n"), after("REMOVE #t")]).toEqual([now + 61_500, 0]);
});

test("a projection keeps the shape of what it picks", () => {
  const item = readItem({ a: { L: [ONE, { M: { x: ONE, y: TWO } }, TWO] }, b: { M: { x: ONE } }, c: { NULL: true } });
  expect(wireItem(project(item, projection("a[2], a[1].y, a[9], b.y, c, d")))).toEqual({
    a: { L: [{ M: { y: TWO } }, TWO] },
    c: { NULL: true },
  });
  expect(wireItem(project(item, projection("a.x, b[0], c.x")))).toEqual({});
  expect(wireItem(project(item, compileAttributesToGet(["b", "a.x"])))).toEqual({ b: { M: { x: ONE } } });
  expect(wireItem(updatedIn(item, update("SET a[0] = :n, d = :n REMOVE c")))).toEqual({
    a: { L: [ONE] },
    c: { NULL: true },
  });
});

test("the older parameters mean what their expressions do", () => {
  const entry = (ComparisonOperator, ...AttributeValueList) => ({ ComparisonOperator, AttributeValueList });
  const pairs = [
    ...Object.entries({ EQ: "=", NE: "<>", LT: "<", LE: "<=", GT: ">", GE: ">=" }).map(([name, sign]) => [
      entry(name, ONE),
      `a ${sign} :n`,
    ]),
    [entry("IN", ONE, TWO), "a IN (:n, :two)"],
    [entry("BETWEEN", ONE, TWO), "a BETWEEN :n AND :two"],
    [entry("NULL"), "attribute_not_exists(a)"],
    [entry("NOT_NULL"), "attribute_exists(a)"],
    [entry("NOT_CONTAINS", TEXT), "NOT contains(a, :s)"],
    [entry("BEGINS_WITH", TEXT), "begins_with(a, :s)"],
  ];
  for (const [a, text] of pairs)
    expect(compileFilter({ a }, null)).toEqual({ kind: "all", conditions: [condition(text)] });
  expect(compileExpected({ a: { Value: ONE }, b: { Exists: false } }, "OR")).toEqual(
    condition("a = :n OR attribute_not_exists(b)"),
  );
  expect(keyRangeOf(compileKeyConditions({ r: entry("GE", ONE), h: entry("EQ", TEXT) }), SCHEMA)).toEqual(
    COMPILERS.key("h = :s AND r >= :n"),
  );
  const updates = {
    a: { Value: ONE },
    b: { Action: "ADD", Value: ONE },
    c: { Action: "DELETE" },
    d: { Action: "DELETE", Value: VALUES[":ss"] },
  };
  expect(compileAttributeUpdates(updates)).toEqual(update("SET a = :n ADD b :n REMOVE c DELETE d :ss"));
  expect(updated({ a: { L: [TWO] } }, compileAttributeUpdates({ a: { Action: "ADD", Value: { L: [ONE] } } }))).toEqual({
    a: { L: [TWO, ONE] },
  });

  const bad = [
    {},
    { Exists: true },
    { Exists: false, Value: ONE },
    { AttributeValueList: [ONE] },
    entry("EQ"),
    entry("IS", ONE),
  ];
  for (const a of [...bad, entry("LT", { L: [] }), entry("BETWEEN", TWO, ONE), { ...entry("EQ", ONE), Exists: true }]) {
    expect(() => compileExpected({ a })).toThrow(DynamoError);
  }
  for (const a of [
    {},
    { Action: "ADD", Value: TEXT },
    { Action: "DELETE", Value: ONE },
    { Action: "SET", Value: ONE },
  ]) {
    expect(() => compileAttributeUpdates({ a })).toThrow(DynamoError);
  }
});
