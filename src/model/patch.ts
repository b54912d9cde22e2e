// Changes to parts of a document. The document given is never touched, so a patch that fails halfway changes nothing.
import { type Action, resolve } from "./actions.js";
import { addDecimals, JsonNumber } from "./decimal.js";
import { type Document, isList, isMembers, type Members } from "./document.js";
import { type Edit, Misfit } from "./edit.js";
import { childOf } from "./path.js";

/** Edits that are applied in order, a JSON merge patch (RFC 7396), or actions that are resolved to edits. */
export type Patch =
  { readonly edits: readonly Edit[] } | { readonly merge: Members } | { readonly actions: readonly Action[] };

export const MAX_EDITS = 256;

type Container = Document[] | Map<string, Document>;

export function applyPatch(document: Document, patch: Patch): Document | Misfit {
  if ("merge" in patch) return merged(document, patch.merge);
  const edits = "edits" in patch ? patch.edits : resolve(patch.actions, document);
  if (edits instanceof Misfit) return edits;
  const root: Document[] = [document];
  // Each container is copied once, however many edits pass through it.
  const copies = new Set<Document>();
  for (const [index, edit] of edits.entries()) {
    const outcome = applyEdit(root, edit, copies);
    if (outcome) return new Misfit(outcome, index);
  }
  return root[0] as Document;
}

function applyEdit(root: Document[], edit: Edit, copies: Set<Document>): Misfit["outcome"] | undefined {
  let parent: Container = root;
  let slot: string | number = 0;
  for (const step of edit.path) {
    let child = childOf(parent, slot);
    if (edit.kind === "remove" && (child === undefined || child === null)) return undefined;
    // Missing objects are made on the way. A missing element is not, since an array cannot have a gap.
    if (child === undefined && typeof slot === "string") child = new Map();
    if (child === undefined || !(typeof step === "number" ? isList(child) : isMembers(child))) return "bad-path";
    if (!copies.has(child)) child = isList(child) ? [...child] : copyOf(child as Members);
    copies.add(child);
    place(parent, slot, child);
    [parent, slot] = [child as Container, step];
  }
  const old = childOf(parent, slot);
  if (edit.kind === "remove") {
    if (Array.isArray(parent)) parent.splice(slot as number, 1);
    else parent.delete(slot as string);
    return undefined;
  }
  if (old === undefined && typeof slot === "number") return "bad-path";
  if (edit.kind === "set" || old === undefined) place(parent, slot, edit.value);
  else if (edit.kind === "append") {
    if (!isList(old)) return "wrong-type";
    place(parent, slot, [...old, ...edit.value]);
  } else {
    if (!(old instanceof JsonNumber)) return "wrong-type";
    const sum = addDecimals(old, edit.value);
    if (!sum) return "overflow";
    place(parent, slot, sum);
  }
  return undefined;
}

/** `new Map(members)` would make an array for each member. */
function copyOf(members: Members): Map<string, Document> {
  const copy = new Map<string, Document>();
  for (const [name, value] of members) copy.set(name, value);
  return copy;
}

function place(parent: Container, slot: string | number, value: Document): void {
  if (Array.isArray(parent)) parent[slot as number] = value;
  else parent.set(slot as string, value);
}

/** It recurses only as deep as the patch, which `mergePatchOf` has bounded. */
function merged(target: Document | undefined, patch: Members): Members {
  const result = new Map(isMembers(target) ? target : undefined);
  for (const [name, value] of patch) {
    if (value === null) result.delete(name);
    else result.set(name, isMembers(value) ? merged(result.get(name), value) : value);
  }
  return result;
}
