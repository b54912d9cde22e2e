import { formatDuration, formatSize } from "../base/units.js";
import type { HotReport, Traffic } from "../protocol/hot-report.js";
import type { Status } from "../protocol/status.js";
import { type Child, html, svg, UNKNOWN, whole } from "./elements.js";

const HEIGHT = 40;

export function totalsView({ members }: Status, hot: HotReport | undefined): Child[] {
  const sum = (field: "items" | "bytes"): number => members.reduce((total, member) => total + (member[field] ?? 0), 0);
  const atLeast = members.some(({ items }) => items === undefined) ? "≥ " : "";
  const alive = members.filter(({ liveness }) => liveness === "alive").length;
  const totals = {
    "Peers alive": `${alive} of ${members.length}`,
    "Item copies": atLeast + whole(sum("items")),
    Stored: atLeast + formatSize(sum("bytes")),
  };
  return [
    ...Object.entries(totals).map(([name, figure]) => html("div", [html("dt", [name]), html("dd.figure", [figure])])),
    chart("Requests a second", hot?.traffic, "rate", (rate) => (hot?.complete ? "" : "≥ ") + whole(rate)),
    chart("p99 latency", hot?.traffic, "p99Ms", (ms) =>
      ms < 1000 ? `${Number(ms.toPrecision(2))} ms` : formatDuration(ms),
    ),
  ];
}

/** The scale runs from zero to the peak, so that a small wobble does not look like a cliff. */
function chart(
  name: string,
  traffic: Traffic | undefined,
  field: "rate" | "p99Ms",
  text: (n: number) => string,
): Child {
  const values = traffic?.slots.map((slot) => slot[field]) ?? [];
  const peak = Math.max(0, ...values.map((value) => value ?? 0));
  const latest = values.at(-1);
  const minutes = (values.length * (traffic?.slotSeconds ?? 0)) / 60;
  const summary = peak > 0 ? `Peak ${text(peak)} in ${minutes} min` : `None in ${minutes} min`;
  const lines = runsOf(values).map((run) => run.map(([x, value]) => [x, HEIGHT * (1 - value / (peak || 1))] as const));
  const outline = lines.map((points) => `M${points.join("L")}h0`);
  const area = lines.map((points, at) => `${outline[at]}V${HEIGHT}H${points[0]?.[0]}Z`);
  const viewBox = `0 0 ${Math.max(1, values.length - 1)} ${HEIGHT}`;
  const drawing = svg("svg", {
    viewBox,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${name}. ${summary}`,
  });
  drawing.append(svg("path.area", { d: area.join("") }), svg("path.line", { d: outline.join("") }));
  const parts = [
    html("dt", [name]),
    html("dd.figure", [latest === undefined ? UNKNOWN : text(latest)]),
    html("dd.drawing", [drawing, html("span.quiet", [traffic && summary])]),
  ];
  return html("div.chart", parts, { "data-id": field });
}

/** A slot with no request has no latency, which is a gap in the line and not a zero. */
function runsOf(values: readonly (number | undefined)[]): [x: number, value: number][][] {
  const runs: [number, number][][] = [];
  values.forEach((value, x) => {
    if (value === undefined) return;
    if (values[x - 1] === undefined) runs.push([]);
    runs.at(-1)?.push([x, value]);
  });
  return runs;
}
