// Patches and conditions as they arrive in JSON. They are read from their text, since `JSON.parse` would round numbers.
import { invalid } from "../base/errors.js";
import { patchIn, type SizedPatch } from "../client/commands.js";
import { compilePatch } from "../model/patch-source.js";
import { isPlainObject } from "../model/where.js";
import { parseWhere } from "../model/where-text.js";
import { memberSources } from "./json-source.js";

export const MERGE_PATCH_TYPE = "application/merge-patch+json";
export const PATCH_MEMBERS: readonly string[] = ["set", "remove", "add", "append"];
/** What a body may have beside those, in place of the query's parameters of the same names. */
export const PATCH_BODY_OPTIONS: readonly string[] = ["if", "upsert", "ttl", "initialTtl"];

/** Splits a valid JSON body into its patch and its options, which join those `given` in the query. */
export function parsePatchBody(source: string, given: object): { patch: SizedPatch; options: object } {
  if (!source.trimStart().startsWith("{")) return { patch: patchIn(source || "null", compilePatch), options: given };
  const members = memberSources(source);
  const options: Record<string, unknown> = { ...given };
  for (const name of PATCH_BODY_OPTIONS) {
    const text = members.get(name);
    if (text === undefined) continue;
    if (name in given) throw invalid(`${name} is in both the query and the body: give it once`);
    options[name] = name === "if" ? whereIn(text) : JSON.parse(text);
    members.delete(name);
  }
  return { patch: patchFrom([...members]), options };
}

/** From the name and the text of each member. */
export function patchFrom(members: readonly (readonly [string, string])[]): SizedPatch {
  // A repeated path would otherwise lose one of its edits in silence.
  for (const [, text] of members) if (text.startsWith("{")) memberSources(text);
  return patchIn(`{${members.map(([name, text]) => `${JSON.stringify(name)}:${text}`).join(",")}}`, compilePatch);
}

/** As the library takes conditions, with every number a `JsonNumber`. */
export function whereIn(json: string): unknown {
  const where = parseWhere(json);
  return Array.isArray(where) || isPlainObject(where) ? where : json;
}
