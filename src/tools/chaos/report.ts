import { escaped, linearScale, logScale, renderChart, seconds } from "./chart.js";
import { figuresOf, ratesOf } from "./figures.js";
import { periodsOf, slicesOf } from "./periods.js";
import type { ChaosResult } from "./run.js";
import { describeSettings, faultTable, findings, headline, replayArguments, tableOfTables } from "./verdict.js";

const SLICES = 150;
/** Holds a few volleys of calls, so that the rate does not jump with where a slice happens to end. */
const SHORTEST_SLICE_MS = 700;
const COLOURS = { good: "#1769aa", bad: "#c62828", tail: "#b26a00" };

const COLUMNS = {
  fault: "The kind of fault. The row “none” is the calm between faults, which includes getting over them.",
  "times, lasted": "How often it was injected, and for how long in all.",
  operations: "Those that overlapped it. A listing counts once for each item that it covers.",
  "answered/s": "The rate of answers. A caller waits for each, so an outage shows more here than in the next column.",
  answered: "The share that got an answer. A failed condition is an answer. Refusing is no broken promise.",
  "p50, p99, max": "The median, 99th percentile and longest latency of the answered operations.",
};

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2329; background: #fff; max-width: 1000px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem } .legend { margin: 0 } .legend span { margin-right: 1rem }
.passed, .failed { padding: .75rem 1rem; font-weight: 600; border-left: 4px solid }
.passed { background: #e8f5e9; color: #1b5e20 } .failed { background: #fdecea; color: #8e1b1b }
code { display: inline-block } pre { background: #f4f6f8; padding: .75rem 1rem; white-space: pre-wrap } .scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .5rem; border-bottom: 1px solid #dde2e6; text-align: right; white-space: nowrap; vertical-align: top }
tr > :first-child { text-align: left; position: sticky; left: 0; background: #fff }
.timeline tr > * { text-align: left } .timeline tr > :last-child { white-space: normal; overflow-wrap: anywhere }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .25rem 1rem; font-size: 13px } dt { font-weight: 600 } dd { margin: 0 }
.chart { margin: 0 1rem 0 3rem } svg { overflow: visible; font-size: 11px; fill: #55606a }
svg path { fill: none; stroke-width: 1.5; vector-effect: non-scaling-stroke } svg line { stroke: #dde2e6 }
svg rect { fill: #6b4fbb; opacity: .11 } .fault { writing-mode: vertical-rl; text-anchor: end }
@media (max-width: 600px) { table { font-size: 13px } th, td { padding: .25rem } }`;

/** One page that needs no script, font or network. */
export function renderReport(result: ChaosResult): string {
  const { settings, passed, history, episodes } = result;
  const periods = periodsOf(history, episodes);
  const spanMs = periods.at(-1)?.end ?? 0;
  const slices = periods.flatMap((period) => slicesOf(period, Math.max(SHORTEST_SLICE_MS, spanMs / SLICES)));
  const figures = slices.map(({ operations }) => figuresOf(operations));
  const rates = slices.map((slice) => ratesOf([slice]));
  const throughput = [
    { name: "answered", colour: COLOURS.good, values: rates.map((rate) => rate.answeredPerSecond) },
    { name: "failed", colour: COLOURS.bad, values: rates.map((rate) => rate.failedPerSecond) },
  ];
  const latency = [
    { name: "median", colour: COLOURS.good, values: figures.map(({ p50Ms }) => p50Ms) },
    { name: "p99", colour: COLOURS.tail, values: figures.map(({ p99Ms }) => p99Ms) },
  ];
  const timeline = episodes.map((fault) => [seconds(fault.start), seconds(fault.end), fault.kind, fault.description]);
  const overran = (episodes.at(-1)?.end ?? 0) > settings.durationMs;
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Ringlet chaos, seed ${settings.seed}</title>
<style>${STYLE}</style>
<h1>Ringlet chaos</h1>
<p class="${passed ? "passed" : "failed"}">${escaped(headline(result))}</p>
<p>${escaped(describeSettings(settings))}. To inject the same faults again: <code>ringlet ${escaped(replayArguments(settings))}</code></p>
${findings(result)
  .map((finding) => `<pre>${escaped(finding)}</pre>`)
  .join("\n")}
<p>Each shaded band is a fault. In the charts and the tables alike, an operation counts where it began, or in the first
fault that it ran into. They end at ${seconds(spanMs)}, when the callers stopped${overran ? ": that is later than planned, as each fault waits for the restarts or the mending of the one before" : ""}.</p>
<p>The callers make up to ${settings.rate} calls a second. They slow to a fifth of that while the run waits long for moves or
mending, so a dip with no failures and a low latency is no outage.</p>
${renderChart({ title: "Operations a second", series: throughput, scaleFor: linearScale, slices, episodes })}
${renderChart({ title: "Latency of answered operations", series: latency, scaleFor: logScale, slices, episodes })}
${table("Rate and latency for each fault", faultTable(result))}
<dl>${Object.entries(COLUMNS)
    .map(([name, meaning]) => `<dt>${name}</dt><dd>${meaning}</dd>`)
    .join("")}</dl>
${table("Share answered in each table", tableOfTables(result))}
${table("Timeline", [["from", "to", "fault", "what happened"], ...timeline], "timeline")}
</html>
`;
}

/** One that is wider than the page scrolls by itself, by keyboard too. */
function table(title: string, rows: readonly (readonly string[])[], style = "figures"): string {
  const cell = (text: string, tag: string): string => `<${tag}>${escaped(text)}</${tag}>`;
  const lines = rows.map((row, i) => `<tr>${row.map((text) => cell(text, i === 0 ? "th" : "td")).join("")}</tr>`);
  return `<h2>${title}</h2>
<div class="scroll" tabindex="0" role="region" aria-label="${title}"><table class="${style}">${lines.join("\n")}</table></div>`;
}
