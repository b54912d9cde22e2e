// Random expressions go through the parser, the wire and the owner's evaluator. A twin works them out on attribute values.
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Bindings } from "../../src/dynamodb/expressions/bindings.js";
import { compileCondition } from "../../src/dynamodb/expressions/condition.js";
import {
  compileKeyCondition,
  indexConditionOf,
  isInRange,
  keyRangeOf,
  sortBoundsOf,
} from "../../src/dynamodb/expressions/key-condition.js";
import { compileUpdate } from "../../src/dynamodb/expressions/update.js";
import { sortText } from "../../src/dynamodb/values/keys.js";
import { readItem, readValue } from "../../src/dynamodb/values/read.js";
import { holds } from "../../src/model/condition.js";
import {
  bytesOf,
  isStorable,
  order,
  SCALARS,
  SEEDED,
  scaled,
  setOf,
  typeOf,
  unscaled,
  valuesWith,
} from "./attribute-values.js";
import { meets, updated } from "./owner.js";

const { value: values, item: items } = valuesWith(["a", "b", "c"]);
const RUNS = { ...SEEDED, numRuns: 1500 };

/** `text` is the expression, and `of` gives its result for an item. A value is written into the text as `«JSON»`. */
const literal = (value) => ({ text: `«${JSON.stringify(value)}»`, of: () => value });
const at = (item, steps) =>
  steps.reduce((value, step) => (typeof step === "number" ? value?.L : value?.M)?.[step], { M: item });
const pathOf = (steps) => ({
  steps,
  text: steps.map((step, depth) => (typeof step === "number" ? `[${step}]` : depth ? `.${step}` : step)).join(""),
  of: (item) => at(item, steps),
});

function placesIn(value, steps = []) {
  const inner = value.L ? [...value.L.entries()] : Object.entries(value.M ?? {});
  return inner.flatMap(([step, child]) => [[...steps, step], ...placesIn(child, [...steps, step])]);
}

/** Mostly places and values that the item has, or little would ever match. */
function partsFor(item) {
  const places = [["a"], ["d"], ["a", "d"], ["a", 7], ["b", 5], ["b", 4], ...placesIn({ M: item })];
  const paths = fc.constantFrom(...places).map(pathOf);
  const own = fc.oneof(
    values,
    paths.map(({ of }) => of(item) ?? { N: "1" }),
  );
  return { paths, literals: own.map(literal), operands: fc.oneof(paths, own.map(literal)) };
}

function bound(source) {
  const given = {};
  const text = source.replace(/«(.*?)»/gs, (_, json) => {
    const placeholder = `:v${Object.keys(given).length}`;
    given[placeholder] = JSON.parse(json);
    return placeholder;
  });
  return [text, new Bindings(undefined, text === source ? undefined : given)];
}

/** What the compiler refuses without an item is for `expressions.test.ts`. */
function compiled(compile, source) {
  try {
    return compile(...bound(source), "ConditionExpression");
  } catch (error) {
    if (!/incorrect operand type|distinct|bounds? of BETWEEN|overlaps|conflicts|redundant/.test(error.message))
      throw error;
    return fc.pre(false);
  }
}

const equal = (a, b) => a !== undefined && isDeepStrictEqual(a, b);
const begins = (a, b) =>
  (a?.S !== undefined && b?.S !== undefined && a.S.startsWith(b.S)) ||
  (a?.B !== undefined && b?.B !== undefined && bytesOf(a).indexOf(bytesOf(b)) === 0);
const SIGNS = {
  "=": equal,
  "<>": (a, b) => !equal(a, b),
  "<": (a, b) => order(a, b) < 0,
  "<=": (a, b) => order(a, b) <= 0,
  ">": (a, b) => order(a, b) > 0,
  ">=": (a, b) => order(a, b) >= 0,
};

function contains(a, b) {
  if (!a || !b) return false;
  if (a.L) return a.L.some((element) => equal(element, b));
  if (a.S !== undefined) return b.S !== undefined && a.S.includes(b.S);
  if (a.B !== undefined) return b.B !== undefined && bytesOf(a).includes(bytesOf(b));
  return a[`${typeOf(b)}S`]?.includes(b[typeOf(b)]) ?? false;
}

function sizeOf(a) {
  const sized = a?.M ? Object.keys(a.M) : a?.B ? bytesOf(a) : a?.N ? undefined : a?.[typeOf(a)];
  return sized?.length === undefined ? undefined : { N: String(sized.length) };
}

/** `form` has a `?` for each part. */
const combined = (form, work, ...parts) =>
  fc.tuple(...parts).map((own) => ({
    text: form
      .split("?")
      .map((piece, index) => piece + (own[index]?.text ?? ""))
      .join(""),
    of: (item) => work(...own.map((part) => part.of(item))),
  }));

function conditionsFor(item) {
  const { paths, operands: plain } = partsFor(item);
  const operands = fc.oneof(plain, plain, combined("size(?)", sizeOf, paths));
  const types = fc.constantFrom("S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS").map((S) => literal({ S }));
  const tests = fc.oneof(
    ...Object.entries(SIGNS).map(([sign, work]) => combined(`? ${sign} ?`, work, operands, operands)),
    combined("? between ? and ?", (a, b, c) => order(a, b) >= 0 && order(a, c) <= 0, paths, operands, operands),
    combined("? IN (?, ?)", (a, b, c) => equal(a, b) || equal(a, c), operands, operands, operands),
    combined("attribute_exists(?)", (a) => a !== undefined, paths),
    combined("attribute_not_exists(?)", (a) => a === undefined, paths),
    combined("attribute_type(?, ?)", (a, b) => a?.[b.S] !== undefined, paths, types),
    combined("begins_with(?, ?)", begins, paths, plain),
    combined("contains(?, ?)", contains, paths, plain),
  );
  return fc.oneof(
    { weight: 4, arbitrary: tests },
    combined("? OR NOT ? AND ?", (a, b, c) => a || (!b && c), tests, tests, tests),
    combined("NOT (? OR ?) AND (?)", (a, b, c) => !(a || b) && c, tests, tests, tests),
  );
}

test("a condition holds just when its twin does", () => {
  const cases = items.chain((item) => fc.tuple(fc.constant(item), conditionsFor(item)));
  const check = ([item, { text, of }]) => {
    expect(meets(item, compiled(compileCondition, text))).toBe(of(item));
  };
  fc.assert(fc.property(cases, check), RUNS);
});

const REFUSED = new Error("refused");
function refuse() {
  throw REFUSED;
}

function sum(a, b, sign) {
  const units = a?.N && b?.N ? scaled(a.N) + sign * scaled(b.N) : refuse();
  return isStorable(units) ? { N: unscaled(units) } : refuse();
}

function merged(old, given, keep) {
  const type = typeOf(given);
  const elements = old[type] ? [...old[type], ...given[type]].filter(keep) : refuse();
  return elements.length > 0 ? setOf(type, elements) : undefined;
}

function clausesFor(item) {
  const { paths, literals, operands } = partsFor(item);
  const numbers = SCALARS.N.map((N) => literal({ N }));
  const sets = literals.filter(({ of }) => /^.S$/.test(typeOf(of())));
  const formulas = fc.oneof(
    combined("?", (a) => a ?? refuse(), operands),
    combined("?", (a) => a, literals),
    combined("if_not_exists(?, ?) + ?", (a, b, c) => sum(a ?? b, c, 1n), paths, numbers, numbers),
    combined("? - ?", (a, b) => sum(a, b, -1n), numbers, fc.oneof(paths, numbers)),
    combined("list_append(?, ?)", (a, b) => ({ L: a?.L && b?.L ? [...a.L, ...b.L] : refuse() }), operands, paths),
  );
  const clause = (keyword, sign, operand, work) =>
    fc.tuple(paths, operand).map(([path, { text, of }]) => ({
      keyword,
      steps: path.steps,
      text: path.text + sign + text,
      of: (own) => work(path.of(own), of(own)),
    }));
  return fc.oneof(
    { weight: 2, arbitrary: clause("SET", " = ", formulas, (_, value) => value) },
    clause("REMOVE", "", fc.constant({ text: "", of: () => undefined }), () => undefined),
    clause("ADD", " ", numbers, (old, value) => (old ? sum(old, value, 1n) : value)),
    clause("ADD", " ", sets, (old, value) => (old ? merged(old, value, () => true) : value)),
    clause(
      "DELETE",
      " ",
      sets,
      (old, value) => old && merged(old, value, (one) => !value[typeOf(value)].includes(one)),
    ),
  );
}

/** Writes each result into a copy, and then closes the gaps in its lists. */
function twinOf(item, clauses) {
  const copy = JSON.parse(JSON.stringify(item));
  const closed = (value) => {
    if (value.L) return { L: value.L.filter(Boolean).map(closed) };
    if (!value.M) return value;
    return {
      M: Object.fromEntries(Object.entries(value.M).flatMap(([name, one]) => (one ? [[name, closed(one)]] : []))),
    };
  };
  try {
    for (const { steps, of } of clauses) {
      const slot = steps.at(-1);
      const parent = at(copy, steps.slice(0, -1))?.[typeof slot === "number" ? "L" : "M"] ?? refuse();
      parent[slot] = of(item);
    }
    return closed({ M: copy }).M;
  } catch (error) {
    if (error !== REFUSED) throw error;
    return "refused";
  }
}

test("an update leaves what its twin does, or both refuse it", () => {
  const cases = items.chain((item) =>
    fc.tuple(fc.constant(item), fc.array(clausesFor(item), { minLength: 1, maxLength: 3 })),
  );
  let applied = 0;
  const check = ([item, clauses]) => {
    const text = [...new Set(clauses.map(({ keyword }) => keyword))]
      .map((word) => `${word} ${clauses.flatMap((one) => (one.keyword === word ? one.text : [])).join()}`)
      .join(" ");
    const result = updated(item, compiled(compileUpdate, text));
    if (typeof result !== "string") applied++;
    expect(typeof result === "string" ? "refused" : result).toEqual(twinOf(item, clauses));
  };
  fc.assert(fc.property(cases, check), RUNS);
  expect(applied).toBeGreaterThan(RUNS.numRuns / 5);
});

test.each(["S", "N", "B"])("a key condition on type %s picks the same items from a table and an index", (type) => {
  const schema = { hash: { name: "h", type: "S" }, range: { name: "r", type } };
  const keys = SCALARS[type].filter((text) => text !== "").map((text) => ({ [type]: text }));
  const [r, literals] = [fc.constant(pathOf(["r"])), keys.map(literal)];
  const signs = Object.entries(SIGNS).filter(([sign]) => sign !== "<>");
  const tests = fc.oneof(
    ...signs.flatMap(([sign, work]) => [
      combined(`? ${sign} ?`, work, r, literals),
      combined(`? ${sign} ?`, work, literals, r),
    ]),
    {
      weight: 3,
      arbitrary: combined(
        "? BETWEEN ? AND ?",
        (a, b, c) => order(a, b) >= 0 && order(a, c) <= 0,
        r,
        literals,
        literals,
      ),
    },
    { weight: 5, arbitrary: combined("begins_with(?, ?)", begins, r, literals) },
  );
  const check = ({ text, of }, key) => {
    const wire = { h: { S: "x" }, r: key };
    const range = keyRangeOf(compiled(compileKeyCondition, `${text} AND h = «{"S":"x"}»`), schema);
    const sort = { S: sortText(readValue(key)) };
    const SORT_TESTS = { gt: SIGNS[">"], gte: SIGNS[">="], lt: SIGNS["<"], lte: SIGNS["<="], prefix: begins };
    const inTable = Object.entries(sortBoundsOf(range)).every(([name, S]) => SORT_TESTS[name](sort, { S }));
    const inIndex = holds(indexConditionOf(range, schema), readItem(wire));
    expect([inTable, inIndex, isInRange(range, schema, readItem(wire))]).toEqual(Array(3).fill(of(wire)));
  };
  fc.assert(fc.property(tests, keys, check), SEEDED);
});
