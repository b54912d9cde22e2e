// A command's bytes on the wire. A kind is sent as its index in a list, so new kinds go at the end.
import type { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { type Change, type Command, storing } from "./command.js";
import { readCondition, readDocument, writeCondition, writeDocument } from "./condition-format.js";
import { readContent, writeContent } from "./content.js";
import type { Edit, Patch } from "./patch.js";
import { checkEditCount, editOf, mergePatchOf } from "./patch-source.js";
import { readPath, writePath } from "./path.js";

const CHANGES = ["put", "delete", "increment", "patch", "touch", "check"] as const;
const EDITS = ["set", "remove", "add", "append"] as const;
const FLAG = [false, true];

export function writeCommand(writer: Writer, command: Command): Writer {
  const { expected, ttlMs, initialTtlMs, returnsValue, condition, change } = command;
  // Both may be -1, and `whole` reads no negative number.
  writer.f64(expected + 1).f64(ttlMs + 1);
  writer.f64(initialTtlMs).u8(Number(returnsValue));
  writer.u8(condition ? 1 : 0);
  if (condition) writeCondition(writer, condition);
  writer.u8(CHANGES.indexOf(change.kind));
  if (change.kind === "put") writeContent(writer, change.content);
  else if (change.kind === "increment") writer.f64(change.by).f64(change.min).f64(change.max);
  else if (change.kind === "patch") writePatch(writer.u8(Number(change.upsert)), change.patch);
  return writer;
}

export function readCommand(reader: Reader): Command {
  const [expected, ttlMs, initialTtlMs] = [reader.whole() - 1, reader.whole() - 1, reader.whole()];
  const returnsValue = reader.oneOf(FLAG);
  const condition = reader.oneOf(FLAG) ? readCondition(reader) : undefined;
  return { expected, condition, change: readChange(reader), ttlMs, initialTtlMs, returnsValue };
}

function readChange(reader: Reader): Change {
  const kind = reader.oneOf(CHANGES);
  if (kind === "put") return storing(readContent(reader));
  if (kind === "patch") return { kind, upsert: reader.oneOf(FLAG), patch: readPatch(reader) };
  if (kind !== "increment") return { kind };
  const [by, min, max] = [reader.f64(), reader.f64(), reader.f64()];
  if (!(min <= max)) throw invalid("Malformed bytes: an increment's bounds are out of order");
  return { kind, by, min, max };
}

function writePatch(writer: Writer, patch: Patch): void {
  if ("merge" in patch) writeDocument(writer.u8(1), patch.merge);
  else writer.u8(0).list(patch.edits, writeEdit);
}

function readPatch(reader: Reader): Patch {
  if (reader.oneOf(FLAG)) return mergePatchOf(readDocument(reader));
  const length = reader.u32();
  checkEditCount(length);
  return { edits: Array.from({ length }, () => readEdit(reader)) };
}

function writeEdit(writer: Writer, edit: Edit): void {
  writePath(writer.u8(EDITS.indexOf(edit.kind)), edit.path);
  if (edit.kind !== "remove") writeDocument(writer, edit.value);
}

function readEdit(reader: Reader): Edit {
  const [kind, path] = [reader.oneOf(EDITS), readPath(reader)];
  return kind === "remove" ? { kind, path } : editOf(kind, path, readDocument(reader));
}
