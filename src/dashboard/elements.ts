// All of the page is made here, and a string only ever becomes a text node. The page's policy forbids any other way.

export type Child = Node | string | false | undefined;

export const UNKNOWN = "–";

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

export type Tone = "good" | "warn" | "bad" | "busy";

export function pill(text: string, tone: Tone): HTMLElement {
  return html(`span.pill.${tone}`, [text]);
}

export function bar(fraction: number, tone: Tone): HTMLElement {
  return html(`div.track.${tone}`, [], { "--filled": percent(Math.min(fraction, 1)) });
}

interface Row {
  readonly name: readonly Child[];
  readonly bar?: Child;
  readonly figure: Child;
  readonly note?: readonly Child[];
}

/** One entry of a list of class `rows`. Unlike a table's row, it wraps where the window is narrow. */
export function row(id: string, { name, bar, figure, note }: Row): HTMLElement {
  const parts = [html("span.name", name), bar, html("span.number", [figure]), note && html("span.note.quiet", note)];
  return html("li", parts, { "data-id": id });
}

export function timeOfDay(date: Date): string {
  return date.toLocaleTimeString(undefined, { hourCycle: "h23" });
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

export function present(children: readonly Child[]): (Node | string)[] {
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
