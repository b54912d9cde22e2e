// A condition's bytes on the wire. A kind is sent as its index in `KINDS`, so new kinds go at the end.
import type { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { type Bound, type Condition, MAX_IN_VALUES, MAX_TESTS, sortedDistinct } from "./condition.js";
import { JsonNumber } from "./decimal.js";
import { type Document, isScalar, type Scalar } from "./document.js";
import { parseDocument, printDocument } from "./document-text.js";
import { readPath, writePath } from "./path.js";

const KINDS = ["all", "not", "in", "range", "prefix", "exists"] as const;
const SHORT_NUMBER = 40;
const BOUNDS = ["none", "exclusive", "inclusive"] as const;
/** Each test may be negated, and one `all` holds them. This also bounds the recursion on outside bytes. */
const MAX_NODES = 2 * MAX_TESTS + 1;

export function writeCondition(writer: Writer, condition: Condition): void {
  writer.u8(KINDS.indexOf(condition.kind));
  if ("path" in condition) writePath(writer, condition.path);
  if (condition.kind === "all") writer.list(condition.conditions, writeCondition);
  else if (condition.kind === "not") writeCondition(writer, condition.condition);
  else if (condition.kind === "in") writer.list(condition.values, writeDocument);
  else if (condition.kind === "prefix") writeDocument(writer, condition.prefix);
  else if (condition.kind === "range")
    for (const bound of [condition.lower, condition.upper]) writeBound(writer, bound);
}

export function readCondition(reader: Reader): Condition {
  let nodes = 0;
  const read = (): Condition => {
    if (++nodes > MAX_NODES) throw invalid(`A condition has at most ${MAX_TESTS} tests`);
    const kind = reader.oneOf(KINDS);
    if (kind === "all") return { kind, conditions: reader.list(read) };
    if (kind === "not") return { kind, condition: read() };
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
  return read();
}

/** Most operands are short numbers, which are spared a buffer and the parser. */
export function writeDocument(writer: Writer, document: Document): void {
  if (document instanceof JsonNumber && document.text.length <= SHORT_NUMBER) writer.u8(1).latin1(document.text);
  else writer.u8(0).bytes(Buffer.from(printDocument(document)));
}

export function readDocument(reader: Reader): Document {
  return reader.u8() === 1 ? new JsonNumber(reader.latin1()) : parseDocument(reader.bytes().toString());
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
