import type { HotReport, HotSpot } from "../protocol/hot-report.js";
import { bar, type Child, html, pill, row, whole } from "./elements.js";
import { type Bounds, boundsText, keyText, startOf } from "./ranges.js";

type BusyRange = HotReport["ranges"][number];

const MAX_LISTED_RANGES = 5;

export function hotView({ rate, seconds, complete, spots, ranges }: HotReport, ordered: ReadonlySet<string>): Child[] {
  const summary = [
    rate > 0 ? `Estimated from a sample of the last ${whole(seconds)} s.` : "No request has been sampled lately.",
    rate > 0 && spots.length === 0 && "Nothing stands out.",
    !complete && "Some peers did not answer, and their requests are missing.",
  ];
  const rows = ranges.slice(0, MAX_LISTED_RANGES).map((range) => {
    const [busiest] = range.keys;
    const bounds = boundsOf(range, ordered);
    return row(`${range.table} ${startOf(bounds)}`, {
      name: [
        `${range.table}: ${boundsText(bounds)}`,
        busiest && html("code.clipped", [busiest.key], { title: "Its busiest key" }),
      ],
      bar: bar(range.rate / rate, "busy"),
      figure: `${whole(range.rate)}/s`,
    });
  });
  return [
    ...spots.map(spotView),
    html("p.quiet", [summary.filter(Boolean).join(" ")]),
    rows.length > 0 && html("ul.rows", rows),
  ];
}

export function rangeRates({ ranges }: HotReport, table: string, ordered: ReadonlySet<string>): Map<string, number> {
  const own = ranges.filter((range) => range.table === table);
  return new Map(own.map((range) => [startOf(boundsOf(range, ordered)), range.rate]));
}

function spotView({ kind, table, key, sort, rate, advice, remedy }: HotSpot): HTMLElement {
  const place = key !== undefined && html("code", [keyText({ key, sort: kind === "tenant" ? undefined : sort })]);
  return html("p.spot", [
    pill(`hot ${kind}`, remedy === "none" ? "busy" : "warn"),
    place && kind === "range" ? " around " : " ",
    place,
    ` in ${table}, ${whole(rate)}/s. `,
    advice,
  ]);
}

function boundsOf({ table, from, to }: BusyRange, ordered: ReadonlySet<string>): Bounds {
  const keyOf = ({ key, sort }: BusyRange["from"]): Bounds["fromKey"] => (key === undefined ? key : { key, sort });
  return { ...(!ordered.has(table) && { from: from.hash, to: to.hash }), fromKey: keyOf(from), toKey: keyOf(to) };
}
