// Indexes and the conditions of a `find` look at a few of a value's members, and only at what those are worth. So they
// need not pay for a whole document, which also keeps the order of names and how each number was written.
import type { Condition } from "./condition.js";
import type { Content } from "./content.js";
import { JsonNumber } from "./decimal.js";
import type { Document } from "./document.js";
import { untagged } from "./document-tags.js";
import { documentIn } from "./document-text.js";
import type { Formula } from "./formula.js";
import type { Path } from "./path.js";

/** A double keeps the value of any number with up to 15 digits and no exponent. This finds all others, and some text. */
const MAY_BE_ROUNDED = /[:,[]\s*-?(?:[\d.]{16}|[\d.]{1,15}[eE])/;
const MAX_DEPTH = 32;

/** The names with which these paths begin. */
export function namesIn(paths: readonly Path[]): string[] {
  return [...new Set(paths.map(([first]) => first).filter((step) => typeof step === "string"))];
}

export function pathsIn(part: Condition | Formula): Path[] {
  if ("path" in part) return [part.path];
  if ("operands" in part) return part.operands.flatMap(pathsIn);
  if ("conditions" in part) return part.conditions.flatMap(pathsIn);
  return "condition" in part ? pathsIn(part.condition) : [];
}

/** Has the same values as `documentIn` gives, at every path that begins with one of the names. It is not fit to print. */
export function fieldsIn(content: Content, names: readonly string[]): Document | undefined {
  if (content.kind !== "json") return undefined;
  const json = content.bytes.toString();
  let root: unknown;
  try {
    root = JSON.parse(json);
  } catch {
    return undefined;
  }
  if (typeof root !== "object" || root === null || Array.isArray(root)) return documentIn(content);
  const members = new Map<string, Document>();
  let mayHaveNumbers = false;
  for (const name of names) {
    // The whole value may be a tag, or an object that was escaped so as not to look like one.
    if (name[0] === "$") return documentIn(content);
    if (!Object.hasOwn(root, name)) continue;
    const value = (root as Record<string, unknown>)[name];
    const member = converted(value, MAX_DEPTH);
    if (member === undefined) return documentIn(content);
    mayHaveNumbers ||= typeof value !== "string";
    members.set(name, member);
  }
  return mayHaveNumbers && MAY_BE_ROUNDED.test(json) ? documentIn(content) : members;
}

/** Nothing if it is nested too deeply, or has a number that is beyond a double. */
function converted(value: unknown, depth: number): Document | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? new JsonNumber(String(value)) : undefined;
  if (typeof value !== "object" || value === null) return value as Document;
  if (depth === 0) return undefined;
  const inside = Object.values(value).map((child) => converted(child, depth - 1));
  if (!inside.every((child) => child !== undefined)) return undefined;
  if (Array.isArray(value)) return inside;
  return untagged(new Map(Object.keys(value).map((name, at) => [name, inside[at] as Document])));
}
