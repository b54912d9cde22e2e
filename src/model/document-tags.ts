// JSON has no bytes and no sets, so a document stores each as an object with one member: `{"$base64": "AQID"}` and
// `{"$setOf": ["a", "b"]}`. The value is then still JSON, which every reader, export and backup passes on unchanged.
import { Binary } from "./binary.js";
import { type Document, isList, type Members, ScalarSet } from "./document.js";

export const BINARY_TAG = "$base64";
export const SET_TAG = "$setOf";

const TAG = /^\$+(base64|setOf)$/;

/** What an object read from JSON stands for. One whose value is not in the exact form of its tag stands for itself. */
export function untagged(members: Members): Document {
  const tagged = taggedBy(members);
  if (!tagged) return members;
  const [name, value] = members.entries().next().value as [string, Document];
  return name[1] === "$" ? new Map([[name.slice(1), value]]) : tagged;
}

/** An object that only looks like a tag is written with one more `$`, or it would come back as bytes or a set. */
export function escaped(members: Members): Members {
  if (!taggedBy(members)) return members;
  return new Map([...members].map(([name, value]) => [`$${name}`, value]));
}

function taggedBy(members: Members): Binary | ScalarSet | undefined {
  if (members.size !== 1) return undefined;
  const name = members.keys().next().value as string;
  const tag = name[0] === "$" ? TAG.exec(name)?.[1] : undefined;
  const value = members.get(name);
  if (tag === "base64" && typeof value === "string") return Binary.parse(value);
  return tag === "setOf" && isList(value) ? ScalarSet.ofSorted(value) : undefined;
}
