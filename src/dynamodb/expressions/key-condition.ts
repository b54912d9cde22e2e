// What a query asks of a table's or an index's key: one partition, and a range of its sort keys.
import { Binary } from "../../model/binary.js";
import { beginsWith, type Operator } from "../../model/comparison.js";
import { type Bound, type Condition, type FieldTest, passes } from "../../model/condition.js";
import { JsonNumber } from "../../model/decimal.js";
import { compareScalars, type Document, type Members, type Scalar } from "../../model/document.js";
import { type DynamoError, shown, validation } from "../errors.js";
import { checkKeyValue, type KeySchema, MAX_HASH_BYTES, MAX_RANGE_BYTES, sortText } from "../values/keys.js";
import { codeOf } from "../values/types.js";
import type { Bindings } from "./bindings.js";
import { compileCondition } from "./condition.js";

export interface KeyTest {
  readonly name: string;
  readonly operator: Operator;
  readonly values: readonly Document[];
}

export interface KeyRange {
  readonly hash: Scalar;
  readonly lower?: Bound;
  readonly upper?: Bound;
  readonly prefix?: Scalar;
}

export type SortBounds = { [Name in "gt" | "gte" | "lt" | "lte" | "prefix"]?: string };

/** What each means with its operands swapped. */
const MIRRORED: Partial<Record<Operator, Operator>> = { "=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<=" };
/** At or below every value of the type. */
const LOWEST = { S: "", N: new JsonNumber("-1e126"), B: Binary.of(Buffer.alloc(0)) };

export function compileKeyCondition(text: string, bindings: Bindings): KeyTest[] {
  const condition = compileCondition(text, bindings, "KeyConditionExpression");
  // Once compiled, an IN of one value looks like `=`.
  if (/(?<![#:\w])IN\b/i.test(text)) throw notAKeyCondition();
  return keyTestsOf(condition);
}

export function keyTestsOf(condition: Condition): KeyTest[] {
  if (condition.kind === "all") return condition.conditions.flatMap(keyTestsOf);
  if (condition.kind === "compare") {
    const { operator, operands } = condition;
    const isSwapped = operands[0]?.kind === "value" && operator in MIRRORED;
    const [subject, ...rest] = isSwapped ? operands.toReversed() : operands;
    const values: Document[] = [];
    for (const operand of rest) if (operand.kind === "value") values.push(operand.value);
    const count = operator === "between" ? 2 : operator === "begins-with" || operator in MIRRORED ? 1 : -1;
    if (subject?.kind === "path" && subject.path.length === 1 && rest.length === count && values.length === count) {
      const name = subject.path[0] as string;
      return [{ name, operator: isSwapped ? (MIRRORED[operator] as Operator) : operator, values }];
    }
  }
  throw notAKeyCondition();
}

function notAKeyCondition(): DynamoError {
  return validation(
    "A key condition compares top-level attributes with values by =, <, <=, >, >=, BETWEEN or begins_with, joined by AND",
  );
}

export function keyRangeOf(tests: readonly KeyTest[], schema: KeySchema): KeyRange {
  const onHash = tests.find(({ name }) => name === schema.hash.name);
  const onRange = tests.find(({ name }) => name === schema.range?.name);
  if (!onHash) throw validation(`The key condition is missing the partition key ${shown(schema.hash.name)}`);
  const extra = tests.find((test) => test !== onHash && test !== onRange);
  if (extra)
    throw validation(`The key condition on ${shown(extra.name)} is one too many: only keys have one, once each`);
  if (onHash.operator !== "=") throw validation(`The partition key ${shown(onHash.name)} can be tested only with =`);
  const hash = checkKeyValue(schema.hash, onHash.values[0], MAX_HASH_BYTES);
  const { range } = schema;
  if (!range || !onRange) return { hash };
  const { operator, values } = onRange;
  const [value = null, last = value] = values.map((one) => checkKeyValue(range, one, MAX_RANGE_BYTES));
  if (operator === "begins-with") return { hash, prefix: value };
  if (operator[0] === "<") return { hash, upper: { value, inclusive: operator === "<=" } };
  if (operator[0] === ">") return { hash, lower: { value, inclusive: operator === ">=" } };
  return { hash, lower: { value, inclusive: true }, upper: { value: last, inclusive: true } };
}

/** For a query of the table itself. */
export function sortBoundsOf({ lower, upper, prefix }: KeyRange): SortBounds {
  const bounds: SortBounds = prefix === undefined ? {} : { prefix: sortText(prefix) };
  if (lower) bounds[lower.inclusive ? "gte" : "gt"] = sortText(lower.value);
  if (upper) bounds[upper.inclusive ? "lte" : "lt"] = sortText(upper.value);
  return bounds;
}

/** For a search of an index on the schema's attributes. It also finds lists and sets: `isInRange` rules those out. */
export function indexConditionOf(range: KeyRange, schema: KeySchema): Condition {
  const onHash: FieldTest = { kind: "in", path: [schema.hash.name], values: [range.hash] };
  const onRange = sortTestOf(range, schema);
  return { kind: "all", conditions: onRange ? [onHash, onRange] : [onHash] };
}

export function isInRange(range: KeyRange, schema: KeySchema, item: Members): boolean {
  const hash = item.get(schema.hash.name);
  if (hash === undefined || codeOf(hash) !== schema.hash.type) return false;
  if (compareScalars(hash as Scalar, range.hash) !== 0) return false;
  if (!schema.range) return true;
  const sort = item.get(schema.range.name);
  if (sort === undefined) return false;
  if (range.prefix !== undefined) return beginsWith(sort, range.prefix);
  return passes(sortTestOf(range, schema) as FieldTest, sort);
}

function sortTestOf({ lower, upper, prefix }: KeyRange, { range }: KeySchema): FieldTest | undefined {
  if (!range) return undefined;
  const path = [range.name];
  if (typeof prefix === "string") return { kind: "prefix", path, prefix };
  if (prefix instanceof Binary) {
    return { kind: "range", path, lower: { value: prefix, inclusive: true }, upper: endOfPrefix(prefix) };
  }
  return { kind: "range", path, lower: lower ?? { value: LOWEST[range.type], inclusive: true }, upper };
}

function endOfPrefix({ bytes }: Binary): Bound | undefined {
  const at = bytes.findLastIndex((byte) => byte < 255);
  if (at < 0) return undefined;
  const end = Buffer.concat([bytes.subarray(0, at), Buffer.of((bytes[at] as number) + 1)]);
  return { value: Binary.of(end), inclusive: false };
}
