import { formatSize } from "../base/units.js";
import { type Child, counted, html, pill, timeOfDay } from "./elements.js";
import type { Item, Page, Value } from "./items.js";
import { indented } from "./json-text.js";
import { keyText } from "./ranges.js";
import type { Watched } from "./state.js";
import { linkTo, type View } from "./view.js";

const MAX_PREVIEW_CHARACTERS = 200;
/** A value may have 1 MiB, and laying all of that out at each change would stall the page. */
const MAX_VALUE_CHARACTERS = 50_000;
/** A key may have thousands in a conflict. */
const MAX_VALUES = 5;

export function listView({ items, cursor }: Page, view: View, live: Item | undefined): Child[] {
  const rows = items.map((listed) => {
    const sort = listed.sort?.toString();
    const isOpen = listed.key === view.key && sort === view.sort;
    const href = linkTo({ ...view, key: listed.key, sort });
    const cells = [html("b", [keyText(listed)]), previewOf(isOpen && live ? live : listed)];
    const link = html("a", cells, { href, "aria-current": String(isOpen) });
    return html("li", [link], { "data-id": JSON.stringify([listed.key, sort]) });
  });
  const isNarrowed = (view.of ?? view.prefix ?? view.where) !== undefined;
  let summary = counted(items.length, "item");
  if (items.length === 0) summary = isNarrowed ? "No item matches" : "This table has no items";
  if (items.length === 0 && (cursor ?? view.cursor)) summary = cursor ? "No item matches so far" : "No more items";
  return [
    rows.length > 0 && html("ul.items", rows),
    html("p.pages", [
      html("span.quiet", [summary]),
      view.cursor !== undefined && html("a", ["First page"], { href: linkTo({ ...view, cursor: undefined }) }),
      cursor !== undefined && html("a", ["Next page"], { href: linkTo({ ...view, cursor }), "data-id": "next" }),
    ]),
  ];
}

export function livePill(watched: Watched | undefined, isServed: boolean): Child {
  if (!watched?.seen.length) return undefined;
  return isServed && !watched.failure ? pill("live", "good") : pill("not live", "warn");
}

export function itemView({ seen, failure }: Watched): Child[] {
  const [newest, ...earlier] = seen;
  const trouble = failure && html("p.bad", [failure.message]);
  if (!newest) return [trouble];
  const { values, version, expiresAt, sloppy } = newest.item;
  const facts = {
    Version: values.length > 0 && html("code.clipped", [version]),
    Expires: expiresAt !== undefined && new Date(expiresAt).toLocaleString(),
    Seen: timeOfDay(newest.at),
  };
  const fact = ([name, value]: [string, Child]): Child[] => (value ? [html("dt", [name]), html("dd", [value])] : []);
  const past = earlier.map(({ item, at }) => html("li", [html("span.quiet", [timeOfDay(at)]), previewOf(item)]));
  const unlisted = values.length - MAX_VALUES;
  return [
    trouble,
    sloppy && html("p.warn", ["Too few replicas answered, so this may be out of date."]),
    values.length === 0 && html("p.absent", ["This key has no value. If it gets one, that will show here."]),
    values.length > 1 && html("p.warn", [`${values.length} values are in conflict, until a write merges them.`]),
    ...values.slice(0, MAX_VALUES).map(valueView),
    unlisted > 0 && html("p.quiet", [`And ${unlisted} more.`]),
    html("dl.facts", Object.entries(facts).flatMap(fact)),
    past.length > 0 && html("h3", ["Before that"]),
    past.length > 0 && html("ul.past", past),
  ];
}

/** A value never changes, and the page is drawn every second. */
const laidOut = new WeakMap<Value, { text: string; bytes: number }>();

function valueView(value: Value): HTMLElement {
  const { text, bytes } = laidOut.get(value) ?? layOut(value);
  laidOut.set(value, { text, bytes });
  const kind = { json: "JSON", text: "Text", binary: "Bytes, shown in base64" }[value.kind];
  const cut = text.length > MAX_VALUE_CHARACTERS ? '. This is its start: "ringlet get" prints it all' : "";
  return html("figure", [
    html("pre", [text.slice(0, MAX_VALUE_CHARACTERS)], { tabindex: "0" }),
    html("figcaption.quiet", [`${kind}, ${formatSize(bytes)}${cut}`]),
  ]);
}

function layOut({ kind, text }: Value): { text: string; bytes: number } {
  return {
    text: kind === "json" ? indented(text, MAX_VALUE_CHARACTERS) : text,
    bytes: kind === "binary" ? bytesIn(text) : new Blob([text]).size,
  };
}

function previewOf({ values }: Item): HTMLElement {
  const [value] = values;
  if (!value) return html("span.preview.quiet", ["(absent)"]);
  if (values.length > 1) return html("span.preview.warn", [`${values.length} values in conflict`]);
  if (value.kind === "binary") return html("span.preview.quiet", [`${formatSize(bytesIn(value.text))} of bytes`]);
  return html("span.preview", [value.text.slice(0, MAX_PREVIEW_CHARACTERS)]);
}

function bytesIn(base64: string): number {
  return (base64.length / 4) * 3 - (base64.slice(-2).split("=").length - 1);
}
