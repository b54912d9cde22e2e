import { invalid } from "../base/errors.js";
import { endOfString } from "../model/document-text.js";

/**
 * The text of each element of an array, or of each name and value of an object in turn. `json` must be valid.
 * `JSON.parse` cannot say where a value came from, and it rounds numbers.
 */
export function childSources(json: string): string[] {
  const children: string[] = [];
  let depth = 0;
  let start = 0;
  for (let at = 0; at < json.length; at++) {
    const char = json[at];
    if (char === '"') at = endOfString(json, at);
    else if (char === "[" || char === "{") {
      if (++depth === 1) start = at + 1;
    } else if (char === "]" || char === "}" ? --depth === 0 : depth === 1 && (char === "," || char === ":")) {
      children.push(json.slice(start, at).trim());
      start = at + 1;
    }
  }
  return children[0] === "" ? [] : children;
}

/** The text of each member of a valid JSON object. A repeated name is refused, since one of the two would be dropped. */
export function memberSources(json: string): Map<string, string> {
  const children = childSources(json);
  const members = new Map<string, string>();
  for (let at = 0; at < children.length; at += 2) {
    const name: string = JSON.parse(children[at] as string);
    if (members.has(name)) {
      throw invalid(`The member ${JSON.stringify(name.slice(0, 40))} is repeated: give it once`);
    }
    members.set(name, children[at + 1] as string);
  }
  return members;
}
