// Compiles the patches that users write.
import { invalid } from "../base/errors.js";
import { JsonNumber } from "./decimal.js";
import { type Document, isList, isMembers } from "./document.js";
import type { Edit } from "./edit.js";
import { MAX_EDITS, type Patch } from "./patch.js";
import { comparePaths, MAX_PATH_STEPS, type Path, parsePath, printPath } from "./path.js";

const EXAMPLE = '{"set": {"owner.name": "Ada"}, "remove": ["draft"], "add": {"views": 1}, "append": {"tags": ["new"]}}';

/** No two of its paths overlap, and each index means the element that had it before the patch. */
export function compilePatch(source: Document): Patch {
  if (!isMembers(source)) throw invalid(`A patch is an object such as ${EXAMPLE}`);
  const edits: Edit[] = [];
  for (const [kind, operands] of source) edits.push(...editsOf(kind, operands));
  if (edits.length === 1) return { edits };
  if (edits.length === 0) throw invalid(`The patch is empty: write one such as ${EXAMPLE}`);
  checkEditCount(edits.length);
  const sorted = edits.toSorted((a, b) => comparePaths(a.path, b.path));
  for (const [at, { path }] of sorted.entries()) {
    const next = sorted[at + 1]?.path;
    if (next && path.every((step, depth) => step === next[depth])) {
      throw invalid(`The paths ${printPath(path)} and ${printPath(next)} overlap: a patch changes each place once`);
    }
  }
  // Removing an element moves those after it. So removals come last, and go from the end.
  const removals = sorted.filter(({ kind }) => kind === "remove").reverse();
  return { edits: [...edits.filter(({ kind }) => kind !== "remove"), ...removals] };
}

export function mergePatchOf(source: Document): Patch {
  if (!isMembers(source)) throw invalid("A merge patch must be a JSON object: to replace the whole value, put it");
  let level = [source];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth === MAX_PATH_STEPS) throw invalid(`The merge patch is too deep: the limit is ${MAX_PATH_STEPS} objects`);
    level = level.flatMap((members) => [...members.values()].filter(isMembers));
  }
  return { merge: source };
}

export function checkEditCount(count: number): void {
  if (count > MAX_EDITS) throw invalid(`The patch has ${count} paths: the limit is ${MAX_EDITS}`);
}

/** Checks that the value suits the kind of edit. */
export function editOf(kind: "set" | "add" | "append", path: Path, value: Document): Edit {
  if (kind === "set") return { kind, path, value };
  if (kind === "add" && value instanceof JsonNumber) return { kind, path, value };
  if (kind === "append" && isList(value)) return { kind, path, value };
  throw invalid(`${kind} takes ${kind === "add" ? "a number" : "an array of new elements"} for ${printPath(path)}`);
}

function editsOf(kind: string, operands: Document): Edit[] {
  if (kind === "remove") {
    if (!isList(operands) || !operands.every((path) => typeof path === "string")) {
      throw invalid('remove takes an array of paths, such as ["draft"]');
    }
    checkEditCount(operands.length);
    return operands.map((path) => ({ kind, path: parsePath(path) }));
  }
  if (kind !== "set" && kind !== "add" && kind !== "append") {
    throw invalid(`A patch has set, remove, add and append, but no ${JSON.stringify(kind.slice(0, 40))}: ${EXAMPLE}`);
  }
  if (!isMembers(operands)) throw invalid(`${kind} takes an object of paths and values: ${EXAMPLE}`);
  checkEditCount(operands.size);
  const edits: Edit[] = [];
  for (const [path, value] of operands) edits.push(editOf(kind, parsePath(path), value));
  return edits;
}
