// A condition's bytes on the wire. A kind is sent as its index in `KINDS`, so new kinds go at the end.
import type { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { OPERATORS } from "./comparison.js";
import { type Bound, type Condition, MAX_IN_VALUES, MAX_TESTS } from "./condition.js";
import { isScalar, type Scalar, sortedDistinct } from "./document.js";
import { NodeCount, readDocument, readFormula, writeDocument, writeFormula } from "./formula-format.js";
import { readPath, writePath } from "./path.js";

const KINDS = ["all", "not", "in", "range", "prefix", "exists", "any", "compare"] as const;
const BOUNDS = ["none", "exclusive", "inclusive"] as const;

export function writeCondition(writer: Writer, condition: Condition): void {
  writer.u8(KINDS.indexOf(condition.kind));
  if ("path" in condition) writePath(writer, condition.path);
  if ("conditions" in condition) writer.list(condition.conditions, writeCondition);
  else if (condition.kind === "compare")
    writer.u8(OPERATORS.indexOf(condition.operator)).list(condition.operands, writeFormula);
  else if (condition.kind === "not") writeCondition(writer, condition.condition);
  else if (condition.kind === "in") writer.list(condition.values, writeDocument);
  else if (condition.kind === "prefix") writeDocument(writer, condition.prefix);
  else if (condition.kind === "range")
    for (const bound of [condition.lower, condition.upper]) writeBound(writer, bound);
}

export function readCondition(reader: Reader): Condition {
  const count = new NodeCount();
  let tests = 0;
  const read = (depth: number): Condition => {
    count.add(depth);
    const kind = reader.oneOf(KINDS);
    if (kind === "all" || kind === "any") return { kind, conditions: reader.list(() => read(depth + 1)) };
    if (kind === "not") return { kind, condition: read(depth + 1) };
    if (kind === "compare") {
      const operator = reader.oneOf(OPERATORS);
      return { kind, operator, operands: reader.list(() => readFormula(reader, count, depth + 1)) };
    }
    if (++tests > MAX_TESTS) throw invalid(`A condition has at most ${MAX_TESTS} tests`);
    const path = readPath(reader);
    if (kind === "exists") return { kind, path };
    if (kind === "prefix") return { kind, path, prefix: String(readScalar(reader)) };
    if (kind === "in") {
      const values = reader.list(readScalar);
      if (values.length > MAX_IN_VALUES) throw invalid("Malformed bytes: too many values in a condition");
      return { kind, path, values: sortedDistinct(values) };
    }
    const [lower, upper] = [readBound(reader), readBound(reader)];
    if (!lower && !upper) throw invalid("Malformed bytes: a range with no bound");
    return { kind, path, lower, upper };
  };
  return read(0);
}

function readScalar(reader: Reader): Scalar {
  const document = readDocument(reader);
  if (!isScalar(document)) throw invalid("Malformed bytes: expected a scalar");
  return document;
}

function writeBound(writer: Writer, bound: Bound | undefined): void {
  writer.u8(BOUNDS.indexOf(bound ? (bound.inclusive ? "inclusive" : "exclusive") : "none"));
  if (bound) writeDocument(writer, bound.value);
}

function readBound(reader: Reader): Bound | undefined {
  const kind = reader.oneOf(BOUNDS);
  return kind === "none" ? undefined : { value: readScalar(reader), inclusive: kind === "inclusive" };
}
