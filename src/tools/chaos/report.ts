import { type Figures, figuresOf, formatMs } from "./figures.js";
import type { Operation } from "./history.js";
import type { ChaosResult } from "./run.js";
import { describeSettings, faultTable, findings, headline, replayArguments } from "./verdict.js";

interface Series {
  readonly name: string;
  readonly colour: string;
  /** One for each slice of time. */
  readonly values: readonly (number | undefined)[];
}

interface Scale {
  readonly ticks: readonly number[];
  readonly label: (tick: number) => string;
  /** From 0 at the bottom to 1 at the top. */
  readonly height: (value: number) => number;
}

const SLICES = 150;
const SHORTEST_SLICE_MS = 200;
const PLOT = { left: 64, top: 24, width: 920, height: 200 };
const COLOURS = { good: "#1769aa", bad: "#c62828", tail: "#b26a00" };

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2329; background: #fff; max-width: 1000px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem } h2 span { font-weight: 400; margin-left: 1rem }
.passed, .failed { padding: .75rem 1rem; font-weight: 600; border-left: 4px solid }
.passed { background: #e8f5e9; color: #1b5e20 } .failed { background: #fdecea; color: #8e1b1b }
code { display: inline-block } pre { background: #f4f6f8; padding: .75rem 1rem; overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .5rem; border-bottom: 1px solid #dde2e6; text-align: right }
tr > :first-child, .timeline tr > * { text-align: left }
svg { width: 100%; font-size: 11px; fill: #55606a } svg path { fill: none; stroke-width: 1.5; stroke-linecap: round; stroke-linejoin: round }
svg line { stroke: #dde2e6 } svg rect { fill: #6b4fbb; opacity: .11 }`;

/** One page that needs no script, font or network. */
export function renderReport(result: ChaosResult): string {
  const { settings, passed, episodes } = result;
  const operations = result.history.filter(({ final }) => !final);
  const spanMs = Math.max(operations.at(-1)?.end ?? 0, episodes.at(-1)?.end ?? 0, settings.durationMs);
  const count = Math.max(1, Math.min(SLICES, Math.floor(spanMs / SHORTEST_SLICE_MS)));
  const slices = Array.from({ length: count }, (): Operation[] => []);
  for (const op of operations) slices[Math.min(count - 1, Math.floor((op.end / spanMs) * count))]?.push(op);
  const figures = slices.map(figuresOf);
  const rate = ({ operations }: Figures, share: number): number => (operations * share * 1000 * count) / spanMs;

  const throughput = [
    { name: "answered", colour: COLOURS.good, values: figures.map((f) => rate(f, f.availability ?? 0)) },
    { name: "failed", colour: COLOURS.bad, values: figures.map((f) => rate(f, 1 - (f.availability ?? 0))) },
  ];
  const latency = [
    { name: "median", colour: COLOURS.good, values: figures.map((f) => f.p50Ms) },
    { name: "p99", colour: COLOURS.tail, values: figures.map((f) => f.p99Ms) },
  ];
  const timeline = episodes.map((fault) => [seconds(fault.start), seconds(fault.end), fault.kind, fault.description]);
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
${chart("Operations a second", throughput, linearScale(highest(throughput)), result, spanMs)}
${chart("Latency of answered operations", latency, logScale(highest(latency)), result, spanMs)}
<h2>Availability and latency for each fault</h2>
<table>${rows(faultTable(result))}</table>
<h2>Timeline</h2>
<table class="timeline">${rows([["from", "to", "fault", "what happened"], ...timeline])}</table>
</html>
`;
}

function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function seconds(ms: number): string {
  return `${Number((ms / 1000).toFixed(1))} s`;
}

function rows(table: readonly (readonly string[])[]): string {
  const cell = (text: string, tag: string): string => `<${tag}>${escaped(text)}</${tag}>`;
  return table.map((row, i) => `<tr>${row.map((text) => cell(text, i === 0 ? "th" : "td")).join("")}</tr>`).join("\n");
}

function highest(series: readonly Series[]): number {
  return Math.max(1, ...series.flatMap(({ values }) => values.map((value) => value ?? 0)));
}

/** Round numbers from zero to at least `most`. */
function roundTicks(most: number): number[] {
  const magnitude = 10 ** Math.floor(Math.log10(most / 8));
  const step = magnitude * ([1, 2, 5].find((factor) => most / (factor * magnitude) <= 8) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

function linearScale(most: number): Scale {
  const ticks = roundTicks(most);
  return { ticks, label: (tick) => tick.toLocaleString("en-US"), height: (value) => value / (ticks.at(-1) as number) };
}

function logScale(mostMs: number): Scale {
  const decades = Math.ceil(Math.log10(mostMs)) + 1;
  const ticks = Array.from({ length: decades + 1 }, (_, i) => 10 ** (i - 1));
  return { ticks, label: formatMs, height: (ms) => Math.max(0, Math.log10(ms) + 1) / decades };
}

function chart(
  title: string,
  series: readonly Series[],
  scale: Scale,
  { episodes }: ChaosResult,
  spanMs: number,
): string {
  const { left, top, width, height } = PLOT;
  const x = (ms: number): number => Math.round(left + (ms / spanMs) * width);
  const y = (value: number): number => Math.round(top + (1 - scale.height(value)) * height);
  const bands = episodes.map(({ kind, description, start, end }) => {
    const band = `<rect x="${x(start)}" y="${top}" width="${Math.max(1, x(end) - x(start))}" height="${height}"><title>${escaped(description)}</title></rect>`;
    // In a long run the names would overlap. Each band still has its tooltip.
    return episodes.length > 20
      ? band
      : `${band}<text x="${x((start + end) / 2)}" y="${top - 8}" text-anchor="middle">${escaped(kind)}</text>`;
  });
  const grid = scale.ticks.map(
    (tick) =>
      `<line x1="${left}" x2="${left + width}" y1="${y(tick)}" y2="${y(tick)}"/><text x="${left - 8}" y="${y(tick) + 4}" text-anchor="end">${scale.label(tick)}</text>`,
  );
  const times = roundTicks(spanMs)
    .filter((ms) => ms <= spanMs)
    .map((ms) => `<text x="${x(ms)}" y="${top + height + 18}" text-anchor="middle">${seconds(ms)}</text>`);
  const lines = series.map(({ colour, values }) => {
    const steps = values.map((value, i) => {
      if (value === undefined) return "";
      const point = `${x(((i + 0.5) / values.length) * spanMs)} ${y(value)}`;
      return values[i - 1] === undefined ? `M${point}h0` : `L${point}`;
    });
    return `<path stroke="${colour}" d="${steps.join("")}"/>`;
  });
  const legend = series.map(({ name, colour }) => `<span style="color: ${colour}">— ${name}</span>`).join("");
  return `<h2>${title}${legend}</h2>
<svg viewBox="0 0 1000 ${top + height + 26}" role="img" aria-label="${title}">${[...grid, ...bands, ...times, ...lines].join("")}</svg>`;
}
