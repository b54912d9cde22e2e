import fc from "fast-check";
import * as v from "valibot";
import { expect, test } from "vitest";
import { list, members, oneOf, parse, parserOf, tableName, whole } from "../../src/dynamodb/wire/parameters.js";
import { SEEDED } from "./attribute-values.js";

test("a parser that remembers what it has passed gives what a fresh one does, whatever came before", () => {
  const schema = v.object({
    TableName: tableName,
    Key: members,
    Limit: v.optional(whole(1, 9)),
    Select: v.optional(oneOf(["ALL", "COUNT"])),
    Names: v.optional(list(v.string(), 1, 2)),
  });
  const often = (good, ...others) =>
    fc.oneof({ weight: 4, arbitrary: fc.constant(good) }, fc.constantFrom(undefined, null, ...others));
  const request = fc.record({
    TableName: often("abc", "a", "arn:aws:dynamodb:r:1:table/abcd", 5),
    Key: often({ a: 1 }, [], "abc"),
    Limit: often(5, 0, "5"),
    Select: often("ALL", "COUNT", "abc"),
    Names: often(undefined, ["a"], []),
    Stray: often(undefined, 1),
  });
  const outcome = (run, json) => {
    try {
      return run(JSON.parse(json));
    } catch ({ type, message }) {
      return `${type}: ${message}`;
    }
  };
  const remembering = parserOf(schema);
  const check = (json) => {
    expect(outcome(remembering, json)).toEqual(outcome((input) => parse(schema, input), json));
  };
  fc.assert(
    fc.property(
      request.map((given) => JSON.stringify(given)),
      check,
    ),
    { ...SEEDED, numRuns: 500 },
  );
});
