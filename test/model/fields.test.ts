import fc from "fast-check";
import { expect, test } from "vitest";
import { documentIn, printDocument } from "../../src/model/document-text.js";
import { fieldReader, pathsIn } from "../../src/model/fields.js";
import { valuesAt } from "../../src/model/path.js";
import { compileWhere } from "../../src/model/where.js";

const NAMES = ["a", "b", "1", "é", "__proto__", "constructor", "$base64", "$$base64", "$setOf"];
const SCALARS = [
  ...["0", "-0", "1.10", "9007199254740993", "1e400", "1E-400", "-1.5e+3", "null", "true", "false"],
  ...['""', '"AQID"', '"é}"', '"\\u0061\\"\\n"', '"a text that is not so short"'],
];
const STRAY_BYTES = [...Buffer.from('{}[]",:\\ \t\n\f\0-+.01eEu/g'), 0x7f, 0xc3, 0xff];

const { object } = fc.letrec((tie) => ({
  text: fc.oneof({ maxDepth: 2 }, fc.constantFrom(...SCALARS), tie("object"), tie("array")),
  array: fc.array(tie("text"), { maxLength: 3 }).map((all) => `[${all.join(",\n")}]`),
  object: fc
    .array(fc.tuple(fc.constantFrom(...NAMES, "\\u0061"), fc.constantFrom("", " "), tie("text")), { maxLength: 3 })
    .map((all) => `{${all.map(([name, space, value]) => `"${name}"${space}:${space}${value}`)}}`),
}));
const readers = NAMES.map((name) => [[name], fieldReader([[name]])]);

function checkFields(bytes) {
  const content = { kind: "json", expiresAt: 0, bytes };
  const whole = documentIn(content);
  const show = (document, path) => (document === undefined ? "none" : printDocument(valuesAt(document, path)));
  for (const [path, read] of readers) {
    if (show(read(content), path) !== show(whole, path)) throw new Error(`${path} differs in ${bytes}`);
  }
}

test("the members that are read are those of the whole document", () => {
  fc.assert(
    fc.property(object, (json) => checkFields(Buffer.from(json))),
    { seed: 1, numRuns: 1000 },
  );
  const deep = `{"a":${"[".repeat(20_000)}1${"]".repeat(20_000)}}`;
  for (const json of [deep, '[{"a":1}]', ' {"a":1} ', "", "1"]) checkFields(Buffer.from(json));
  const some = fieldReader([["a", "x"]])({ kind: "json", expiresAt: 0, bytes: Buffer.from('{"a":1,"b":2}') });
  expect(printDocument(some)).toBe('{"a":1}');
});

test("a value has members only if all of it is JSON", () => {
  for (const scalar of SCALARS) {
    const bytes = Buffer.from(`{"a":[${scalar},{}],"b":${scalar}}`);
    const isJson = (changed) => readers[0][1]({ kind: "json", expiresAt: 0, bytes: changed }) !== undefined;
    for (let at = 0; at <= bytes.length; at++) {
      for (const middle of [[], ...STRAY_BYTES.map((byte) => [byte])]) {
        for (const rest of [at, at + 1]) {
          const changed = Buffer.concat([bytes.subarray(0, at), Buffer.from(middle), bytes.subarray(rest)]);
          if (isJson(changed)) JSON.parse(changed.toString());
        }
      }
      expect(isJson(bytes.subarray(0, at))).toBe(at === bytes.length);
    }
  }
});

test("every path that a condition reads is found", () => {
  const size = { kind: "call", name: "size", operands: [{ kind: "path", path: ["d", 0] }] };
  const comparison = { kind: "compare", operator: "=", operands: [size, { kind: "value", value: "e" }] };
  const conditions = [compileWhere({ "a.x": 1, b: { ne: 3 }, c: { exists: false } }), comparison];
  expect(pathsIn({ kind: "any", conditions }).sort()).toEqual([["a", "x"], ["b"], ["c"], ["d", 0]]);
});
