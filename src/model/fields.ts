// An index, or the conditions of a `find`, look at a few of a value's members. So they need not pay for a whole document.
import type { Condition } from "./condition.js";
import type { Content } from "./content.js";
import { JsonNumber } from "./decimal.js";
import type { Document } from "./document.js";
import { documentIn, parseDocument } from "./document-text.js";
import type { Formula } from "./formula.js";
import { BACKSLASH, endOfContainer, endOfSpace, OPEN_OBJECT, QUOTE, spells, startsNumber } from "./json-bytes.js";
import type { Path } from "./path.js";

/** Its bytes are its characters. With a `$` in front, the whole value could be a tag, or be escaped so as not to be one. */
const PLAIN_NAME = /^(?!\$)[ -~]*$/;
const MAX_DEPTH = 64;

/** Gives a document that has what the value has at some paths. It may lack all else. */
export type FieldReader = (content: Content) => Document | undefined;

export function fieldReader(paths: readonly Path[]): FieldReader {
  const names = [...new Set(paths.map(([first]) => first).filter((step) => typeof step === "string"))];
  if (!names.every((name) => PLAIN_NAME.test(name))) return documentIn;
  return (content) => (content.kind === "json" && membersIn(content.bytes, names)) || documentIn(content);
}

export function pathsIn(part: Condition | Formula): Path[] {
  if ("path" in part) return [part.path];
  if ("operands" in part) return part.operands.flatMap(pathsIn);
  if ("conditions" in part) return part.conditions.flatMap(pathsIn);
  return "condition" in part ? pathsIn(part.condition) : [];
}

/** Nothing, unless it is plainly an object. */
function membersIn(bytes: Buffer, names: readonly string[]): Document | undefined {
  const start = endOfSpace(bytes, 0);
  if (bytes[start] !== OPEN_OBJECT) return undefined;
  const members = new Map<string, Document>();
  let hasEscapedName = false;
  const end = endOfContainer(bytes, start, MAX_DEPTH, (nameAt, nameEnd, valueAt, valueEnd) => {
    hasEscapedName ||= hasEscape(bytes, nameAt, nameEnd);
    for (const name of names) {
      if (name.length === nameEnd - nameAt - 2 && spells(bytes, nameAt + 1, name))
        members.set(name, valueIn(bytes, valueAt, valueEnd));
    }
  });
  return endOfSpace(bytes, end) === bytes.length && !hasEscapedName ? members : undefined;
}

function valueIn(bytes: Buffer, start: number, end: number): Document {
  if (startsNumber(bytes[start])) return new JsonNumber(textIn(bytes, start, end));
  if (bytes[start] === QUOTE && !hasEscape(bytes, start, end)) return textIn(bytes, start + 1, end - 1);
  return parseDocument(textIn(bytes, start, end));
}

/** Up to this length, a loop in JavaScript beats the call into Node's native code. */
const SHORT_TEXT = 12;

function textIn(bytes: Buffer, start: number, end: number): string {
  let text = "";
  for (let at = start; at < end; at++) {
    const byte = bytes[at] as number;
    if (byte >= 0x80 || end - start > SHORT_TEXT) return bytes.toString("utf8", start, end);
    text += String.fromCharCode(byte);
  }
  return text;
}

function hasEscape(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at] === BACKSLASH) return true;
  return false;
}
