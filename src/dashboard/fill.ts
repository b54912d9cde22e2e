import { byId, type Child, html, present } from "./elements.js";
import type { Fetched } from "./state.js";

/**
 * Changes only what differs, so that a refresh takes away neither the focus nor a selection of text. An element with a
 * `data-id` is matched by that wherever it has moved to, and any other by its order.
 */
export function fill(target: Element | string, children: readonly Child[]): void {
  const parent = typeof target === "string" ? byId(target) : target;
  const unused = Map.groupBy([...parent.childNodes].reverse(), identityOf);
  const nodes = present(children).map((child) => {
    const wanted = typeof child === "string" ? new Text(child) : child;
    const old = unused.get(identityOf(wanted))?.pop();
    if (old) update(old, wanted);
    return old ?? wanted;
  });
  for (const extra of [...unused.values()].flat()) extra.remove();
  let next: Node | null = parent.firstChild;
  for (const node of nodes) {
    // Moving an element takes the focus from it, so the one that has it stays, and the rest move round it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function identityOf(node: Node): string {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-id") ?? ""}` : node.nodeName;
}

function update(old: Node, wanted: Node): void {
  if (!(old instanceof HTMLElement || old instanceof SVGElement)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  const model = wanted as Element;
  for (const name of old.getAttributeNames()) if (!model.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy forbids the attribute, and allows the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  fill(old, [...model.childNodes]);
}

/** A part that has not come yet shows `meanwhile`, and one that could not be fetched shows the reason. */
export function fillPart<Part>(id: string, part: Fetched<Part>, view: (part: Part) => Child[], meanwhile = ""): void {
  if (part instanceof Error) fill(id, [html("p.bad", [part.message])]);
  else fill(id, part === undefined ? [meanwhile !== "" && html("p.quiet", [meanwhile])] : view(part));
}
