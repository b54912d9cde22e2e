import type { Reader, Writer } from "../base/bytes.js";
import { invalid } from "../base/errors.js";
import { textOf, utf8Of } from "../ring/ordered-bytes.js";
import { type Document, isList, isMembers, isScalar, ScalarSet } from "./document.js";

/** Leads into a document: a string names an object's member, and a number an array's element. Never empty. */
export type Path = readonly (string | number)[];

export const MAX_PATH_STEPS = 32;
const MAX_PATH_LENGTH = 1024;

const ONE_NAME = /^\w+$/;
const STEP = /\[(0|[1-9]\d{0,8})\]|(^|\.)((?:[^.[\\]|\\.)+)/sy;

/** Reads `owner.name` or `lines[0].price`. A backslash makes the next character part of the name. */
export function parsePath(text: string): Path {
  if (text.length > MAX_PATH_LENGTH) throw invalid(`A path has at most 1,024 characters, not ${text.length}`);
  if (ONE_NAME.test(text)) return [text];
  if (!text.isWellFormed()) throw invalid("The path has a lone surrogate, which UTF-8 cannot hold");
  const path: (string | number)[] = [];
  STEP.lastIndex = 0;
  do {
    const [, index, dot, name] = STEP.exec(text) ?? [];
    if (index !== undefined) path.push(Number(index));
    else if (name !== undefined && (dot === "") === (path.length === 0)) path.push(name.replace(/\\(.)/gs, "$1"));
    else
      throw invalid(`${JSON.stringify(text.slice(0, 80))} is not a path: write one like owner.name or lines[0].price`);
  } while (STEP.lastIndex < text.length);
  return checkPath(path);
}

export function checkPath(path: Path): Path {
  if (path.length <= MAX_PATH_STEPS) return path;
  throw invalid(`The path ${printPath(path).slice(0, 80)} is too deep: the limit is ${MAX_PATH_STEPS} steps`);
}

export function printPath(path: Path): string {
  const print = (step: string | number, at: number): string =>
    typeof step === "number" ? `[${step}]` : (at > 0 ? "." : "") + step.replace(/[.[\\]/g, "\\$&");
  return path.map(print).join("");
}

/** A path comes just before those that lead on from it. */
export function comparePaths(a: Path, b: Path): number {
  for (const [depth, step] of a.entries()) {
    const other = b[depth];
    if (other === undefined) return 1;
    if (typeof step !== typeof other) return typeof step === "number" ? -1 : 1;
    if (step !== other) return step < other ? -1 : 1;
  }
  return a.length - b.length;
}

export function childOf(parent: Document | undefined, step: string | number): Document | undefined {
  if (typeof step === "number") return isList(parent) ? parent[step] : undefined;
  return isMembers(parent) ? parent.get(step) : undefined;
}

/** Every value at the path. A name that meets an array is looked up in each of its elements. */
export function valuesAt(document: Document | undefined, path: Path): Document[] {
  // Loops, since every write to an indexed table runs this and `flatMap` is slow.
  let found = document === undefined ? [] : [document];
  for (const step of path) {
    const inside: Document[] = [];
    for (const value of found) {
      for (const parent of typeof step === "string" && isList(value) ? value : [value]) {
        const child = childOf(parent, step);
        if (child !== undefined) inside.push(child);
      }
    }
    found = inside;
  }
  return found;
}

/** What conditions and indexes see at a path: as `valuesAt`, but an array or a set at the end gives its elements. */
export function elementsAt(document: Document | undefined, path: Path): Document[] {
  const member = path.length === 1 ? childOf(document, path[0] as string | number) : undefined;
  if (isScalar(member)) return [member];
  const values = valuesAt(document, path);
  if (!values.some((value) => isList(value) || value instanceof ScalarSet)) return values;
  return values.flatMap((value) => (value instanceof ScalarSet ? value.elements : value));
}

export function writePath(writer: Writer, path: Path): Writer {
  writer.u8(path.length);
  for (const step of path) {
    if (typeof step === "number") writer.u8(1).u32(step);
    else writer.u8(0).latin1(utf8Of(step));
  }
  return writer;
}

export function readPath(reader: Reader): Path {
  const path: (string | number)[] = [];
  for (let left = reader.u8(); left > 0; left--) path.push(reader.u8() === 1 ? reader.u32() : textOf(reader.latin1()));
  if (path.length === 0) throw invalid("Malformed bytes: an empty path");
  return checkPath(path);
}
