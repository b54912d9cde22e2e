// The bytes of documents and formulas inside a command or a filter.
import type { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { JsonNumber } from "./decimal.js";
import type { Document } from "./document.js";
import { parseDocument, printDocument } from "./document-text.js";
import { type Formula, FUNCTIONS } from "./formula.js";
import { readPath, writePath } from "./path.js";

const KINDS = ["value", "path", "call"] as const;
const SHORT_NUMBER = 40;
/** Reading and evaluating recurse, so this keeps outside bytes from overflowing the stack. */
const MAX_DEPTH = 320;
const MAX_NODES = 16_384;

/** Counts the parts of one condition or patch as they are read. */
export class NodeCount {
  private nodes = 0;

  add(depth: number): void {
    if (depth > MAX_DEPTH || ++this.nodes > MAX_NODES) {
      throw invalid(`A condition or a patch has at most ${MAX_NODES} parts, nested at most ${MAX_DEPTH} deep`);
    }
  }
}

export function writeFormula(writer: Writer, formula: Formula): void {
  writer.u8(KINDS.indexOf(formula.kind));
  if (formula.kind === "value") writeDocument(writer, formula.value);
  else if (formula.kind === "path") writePath(writer, formula.path);
  else writer.u8(FUNCTIONS.indexOf(formula.name)).list(formula.operands, writeFormula);
}

export function readFormula(reader: Reader, count: NodeCount, depth: number): Formula {
  count.add(depth);
  const kind = reader.oneOf(KINDS);
  if (kind === "value") return { kind, value: readDocument(reader) };
  if (kind === "path") return { kind, path: readPath(reader) };
  return { kind, name: reader.oneOf(FUNCTIONS), operands: reader.list(() => readFormula(reader, count, depth + 1)) };
}

/** Most operands are short numbers, which are spared a buffer and the parser. */
export function writeDocument(writer: Writer, document: Document): void {
  if (document instanceof JsonNumber && document.text.length <= SHORT_NUMBER) writer.u8(1).latin1(document.text);
  else writer.u8(0).bytes(Buffer.from(printDocument(document)));
}

export function readDocument(reader: Reader): Document {
  return reader.u8() === 1 ? new JsonNumber(reader.latin1()) : parseDocument(reader.bytes().toString());
}
