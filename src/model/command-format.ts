// A command's bytes on the wire. A kind is sent as its index in a list, so new kinds go at the end.
import type { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { type Action, MAX_ACTIONS } from "./actions.js";
import { type Change, type Command, storing } from "./command.js";
import { readCondition, writeCondition } from "./condition-format.js";
import { readContent, writeContent } from "./content.js";
import type { Edit } from "./edit.js";
import { NodeCount, readDocument, readFormula, writeDocument, writeFormula } from "./formula-format.js";
import { readRules, writeRules } from "./item-rules.js";
import type { Patch } from "./patch.js";
import { checkEditCount, editOf, mergePatchOf } from "./patch-source.js";
import { readPath, writePath } from "./path.js";

const CHANGES = ["put", "delete", "increment", "patch", "touch", "check"] as const;
const EDITS = ["set", "remove", "add", "append"] as const;
const ACTIONS = ["set", "remove", "add", "subtract"] as const;
const PATCHES = ["edits", "merge", "actions"] as const;
const FLAG = [false, true];

export function writeCommand(writer: Writer, command: Command): Writer {
  const { expected, ttlMs, initialTtlMs, returnsValue, returnsOld, returnsUnmet, rules, condition, change } = command;
  // Both may be -1, and `whole` reads no negative number.
  writer.f64(expected + 1).f64(ttlMs + 1);
  writer.f64(initialTtlMs).u8(Number(returnsValue)).u8(Number(returnsOld)).u8(Number(returnsUnmet));
  writer.u8(rules ? 1 : 0);
  if (rules) writeRules(writer, rules);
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
  const [returnsValue, returnsOld, returnsUnmet] = [reader.oneOf(FLAG), reader.oneOf(FLAG), reader.oneOf(FLAG)];
  const rules = reader.oneOf(FLAG) ? readRules(reader) : undefined;
  const condition = reader.oneOf(FLAG) ? readCondition(reader) : undefined;
  const change = readChange(reader);
  return { expected, condition, change, ttlMs, initialTtlMs, returnsValue, returnsOld, returnsUnmet, rules };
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
  else if ("actions" in patch) writer.u8(2).list(patch.actions, writeAction);
  else writer.u8(0).list(patch.edits, writeEdit);
}

function readPatch(reader: Reader): Patch {
  const form = reader.oneOf(PATCHES);
  if (form === "merge") return mergePatchOf(readDocument(reader));
  if (form === "actions") return { actions: readActions(reader) };
  const length = reader.u32();
  checkEditCount(length);
  const edits: Edit[] = [];
  while (edits.length < length) edits.push(readEdit(reader));
  return { edits };
}

function writeEdit(writer: Writer, edit: Edit): void {
  writePath(writer.u8(EDITS.indexOf(edit.kind)), edit.path);
  if (edit.kind !== "remove") writeDocument(writer, edit.value);
}

function readEdit(reader: Reader): Edit {
  const [kind, path] = [reader.oneOf(EDITS), readPath(reader)];
  return kind === "remove" ? { kind, path } : editOf(kind, path, readDocument(reader));
}

function writeAction(writer: Writer, action: Action): void {
  writePath(writer.u8(ACTIONS.indexOf(action.kind)), action.path);
  if (action.kind !== "remove") writeFormula(writer, action.formula);
}

function readActions(reader: Reader): Action[] {
  const count = new NodeCount();
  const actions: Action[] = [];
  const length = reader.u32();
  if (length > MAX_ACTIONS) throw invalid(`The patch has ${length} paths: the limit is ${MAX_ACTIONS}`);
  while (actions.length < length) {
    const [kind, path] = [reader.oneOf(ACTIONS), readPath(reader)];
    actions.push(kind === "remove" ? { kind, path } : { kind, path, formula: readFormula(reader, count, 0) });
  }
  return actions;
}
