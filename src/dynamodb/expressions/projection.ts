// The parts of an item that a request asks for.
import { type Document, isList, isMembers, type Members } from "../../model/document.js";
import { type Path, printPath } from "../../model/path.js";
import { shown, validation } from "../errors.js";
import { arrayOf, checkName, stringOf } from "../values/read.js";
import type { Bindings } from "./bindings.js";
import { PROJECTIONS } from "./parses.js";

/** Paths merged into a tree. A path ends at `true`. */
export type Projection = ReadonlyMap<string | number, Projection | true>;

type Branches = Map<string | number, Branches | true>;

export function compileProjection(text: string, bindings: Bindings): Projection {
  const paths = PROJECTIONS.of(text, "ProjectionExpression");
  return projectionOf(paths.map((steps) => bindings.path(steps, "ProjectionExpression")));
}

export function compileAttributesToGet(wire: unknown): Projection {
  const names = arrayOf(wire, "AttributesToGet").map((name) => checkName(stringOf(name, "An attribute name")));
  if (names.length === 0) throw validation("AttributesToGet must have at least 1 name");
  return projectionOf(
    names.map((name) => [name]),
    "AttributesToGet",
  );
}

/** Refuses a path that leads through another's end, and two that take one place for both a list and a map. */
export function projectionOf(paths: readonly Path[], parameter = "ProjectionExpression"): Projection {
  const root: Branches = new Map();
  const fail = (path: Path, why: string): never => {
    throw validation(`Invalid ${parameter}: the path ${shown(printPath(path))} ${why}`);
  };
  for (const path of paths) {
    let branches = root;
    for (let depth = 0; depth < path.length; depth++) {
      const step = path[depth] as string | number;
      if (depth > 0 && branches.size > 0 && typeof branches.keys().next().value !== typeof step) {
        fail(path, "conflicts with another: one has a list where the other has a map");
      }
      const held = branches.get(step);
      const isLast = depth === path.length - 1;
      if (held === true || (held && isLast)) fail(path, "overlaps with another, or is a duplicate");
      const next: Branches | true = isLast ? true : (held ?? new Map());
      branches.set(step, next);
      if (next !== true) branches = next;
    }
  }
  return root;
}

/** A list keeps the chosen elements in their order, with no gaps. A list or a map with no chosen part is left out. */
export function project(item: Members, projection: Projection): Members {
  const members = new Map<string, Document>();
  for (const [name, inner] of projection) {
    const part = typeof name === "string" ? partOf(item.get(name), inner) : undefined;
    if (part !== undefined) members.set(name as string, part);
  }
  return members;
}

/** The places that an update names: UPDATED_OLD of the item before it, and UPDATED_NEW of the item after. */
export function updatedIn(item: Members, update: readonly { readonly path: Path }[]): Members {
  return project(item, projectionOf(update.map(({ path }) => path)));
}

function partOf(value: Document | undefined, projection: Projection | true): Document | undefined {
  if (projection === true) return value;
  if (isMembers(value)) {
    const members = project(value, projection);
    return members.size > 0 ? members : undefined;
  }
  if (!isList(value)) return undefined;
  const elements = [...projection]
    .filter((branch): branch is [number, Projection | true] => typeof branch[0] === "number")
    .sort(([a], [b]) => a - b)
    .map(([index, inner]) => partOf(value[index], inner))
    .filter((element) => element !== undefined);
  return elements.length > 0 ? elements : undefined;
}
