// All of the page is made here, and a string only ever becomes a text node. The page's policy forbids any other way.

export type Child = Node | string | false | undefined;

type Attributes = Readonly<Record<string, string>>;

export function byId<Found extends Element = HTMLElement>(id: string): Found {
  return document.querySelector(`#${id}`) as Found;
}

/** `name` is a tag and its classes, such as "td.number". An attribute that begins with `--` is a CSS variable. */
export function html(name: string, children: readonly Child[] = [], attributes: Attributes = {}): HTMLElement {
  const element = make<HTMLElement>("http://www.w3.org/1999/xhtml", name, attributes);
  element.append(...present(children));
  return element;
}

export function svg(name: string, attributes: Attributes): SVGElement {
  return make("http://www.w3.org/2000/svg", name, attributes);
}

/** Changes only what differs, so that a refresh takes away neither the focus nor a selection of text. */
export function fill(target: Element | string, children: readonly Child[]): void {
  const parent = typeof target === "string" ? byId(target) : target;
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const existing = [...parent.childNodes];
  for (const extra of existing.slice(wanted.length)) extra.remove();
  wanted.forEach((node, index) => {
    const old = existing[index];
    if (!old) parent.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (old instanceof Element) fill(old, [...node.childNodes]);
  });
}

export type Tone = "good" | "warn" | "bad" | "busy";

export function pill(text: string, tone: Tone): HTMLElement {
  return html(`span.pill.${tone}`, [text]);
}

export function barCell(fraction: number, tone: Tone): HTMLElement {
  return html("td.bar", [html(`div.track.${tone}`, [], { "--filled": percent(Math.min(fraction, 1)) })]);
}

export function percent(fraction: number): string {
  return `${(fraction * 100).toFixed(1)}%`;
}

export function whole(amount: number): string {
  return Math.round(amount).toLocaleString("en");
}

export function counted(amount: number, noun: string): string {
  return `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

function present(children: readonly Child[]): (Node | string)[] {
  return children.filter((child) => child !== false && child !== undefined);
}

function make<Made extends HTMLElement | SVGElement>(namespace: string, name: string, attributes: Attributes): Made {
  const [tag = "", ...classes] = name.split(".");
  const element = document.createElementNS(namespace, tag) as Made;
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  return element;
}
