import fc from "fast-check";
import { expect, test } from "vitest";
import { compares } from "../../src/model/comparison.js";
import { documentIn } from "../../src/model/document-text.js";
import { fieldsIn, namesIn, pathsIn } from "../../src/model/fields.js";
import { valuesAt } from "../../src/model/path.js";
import { compileWhere } from "../../src/model/where.js";

const NAMES = ["a", "b", "1", "__proto__", "constructor", "$base64", "$$base64", "$setOf"];
const SCALARS = [
  ...["0", "-0", "1", "1.10", "0.0000001", "999999999999999", "9007199254740993", "-9007199254740993"],
  ...["1.00000000000000000001", "1e400", "1E-400", "1.5e3", "null", "true", '"AQID"', '"x:1e5"', '"\\u0061"', "01"],
];

const { text } = fc.letrec((tie) => ({
  text: fc.oneof({ maxDepth: 3 }, fc.constantFrom(...SCALARS), tie("object"), tie("object"), tie("array")),
  array: fc.array(tie("text"), { maxLength: 3 }).map((all) => `[${all.join(",\n")}]`),
  object: fc
    .array(fc.tuple(fc.constantFrom(...NAMES), fc.constantFrom("", " "), tie("text")), { maxLength: 3 })
    .map((all) => `{${all.map(([name, space, value]) => `"${name}":${space}${value}`)}}`),
}));

function expectSameFields(json, name) {
  const content = { kind: "json", expiresAt: 0, bytes: Buffer.from(json) };
  const operands = [fieldsIn(content, [name]), documentIn(content)].map((document) => ({
    kind: "value",
    value: valuesAt(document, [name]),
  }));
  expect(compares({ kind: "compare", operator: "=", operands }, undefined), json).toBe(true);
}

test("the named members have the values that the whole document gives them", () => {
  fc.assert(
    fc.property(text, (json) => {
      for (const name of NAMES) expectSameFields(json, name);
    }),
    { seed: 1, numRuns: 3000 },
  );
  expectSameFields(`{"a":${"[".repeat(20_000)}1${"]".repeat(20_000)}}`, "a");
});

test("every member that a condition reads is named", () => {
  const size = { kind: "call", name: "size", operands: [{ kind: "path", path: ["d", 0] }] };
  const comparison = { kind: "compare", operator: "=", operands: [size, { kind: "value", value: "e" }] };
  const conditions = [compileWhere({ "a.x": 1, "a.y": { gt: 2 }, b: { ne: 3 }, c: { exists: false } }), comparison];
  expect(namesIn(pathsIn({ kind: "any", conditions })).sort()).toEqual(["a", "b", "c", "d"]);
});
