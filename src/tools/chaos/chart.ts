// The report's charts. Places across are percentages, so a chart takes any width while its text keeps its size.
import { formatMs } from "./figures.js";
import type { Episode, Period } from "./periods.js";

export interface Series {
  readonly name: string;
  readonly colour: string;
  /** One for each slice. */
  readonly values: readonly (number | undefined)[];
}

export interface Chart {
  readonly title: string;
  readonly series: readonly Series[];
  readonly scaleFor: (most: number) => Scale;
  readonly slices: readonly Period[];
  readonly episodes: readonly Episode[];
}

interface Scale {
  readonly ticks: readonly number[];
  readonly label: (tick: number) => string;
  /** From 0 at the bottom to 1 at the top. */
  readonly height: (value: number) => number;
}

const TOP = 60;
const HEIGHT = 200;
const MOST_TICKS = 6;
/** The share of a phone's width that a fault's name needs. One that would overlap the last is left to its tooltip. */
const NAME_WIDTH = 0.035;

export function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function seconds(ms: number): string {
  return `${Number((ms / 1000).toFixed(1))} s`;
}

/** Round numbers from zero to at least `most`. */
function roundTicks(most: number): number[] {
  const magnitude = 10 ** Math.floor(Math.log10(most / MOST_TICKS));
  const step = magnitude * ([1, 2, 5].find((factor) => most / (factor * magnitude) <= MOST_TICKS) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

export function linearScale(most: number): Scale {
  const ticks = roundTicks(most);
  return { ticks, label: (tick) => tick.toLocaleString("en-US"), height: (value) => value / (ticks.at(-1) as number) };
}

export function logScale(mostMs: number): Scale {
  const decades = Math.ceil(Math.log10(mostMs)) + 1;
  const ticks = Array.from({ length: decades + 1 }, (_, i) => 10 ** (i - 1));
  const label = (ms: number): string => (ms < 1000 ? formatMs(ms) : seconds(ms));
  return { ticks, label, height: (ms) => Math.max(0, Math.log10(ms) + 1) / decades };
}

export function renderChart({ title, series, scaleFor, slices, episodes }: Chart): string {
  const spanMs = Math.max(1, slices.at(-1)?.end ?? 0);
  const scale = scaleFor(Math.max(1, ...series.flatMap(({ values }) => values.map((value) => value ?? 0))));
  const x = (ms: number): string => ((100 * ms) / spanMs).toFixed(2);
  const y = (value: number): number => Math.round(TOP + (1 - scale.height(value)) * HEIGHT);
  let namedAt = Number.NEGATIVE_INFINITY;
  const bands = episodes.map(({ kind, description, start, end }) => {
    const band = `<rect x="${x(start)}%" y="${TOP}" width="${x(end - start)}%" height="${HEIGHT}"><title>${escaped(description)}</title></rect>`;
    const middle = (start + end) / 2;
    if (middle - namedAt < NAME_WIDTH * spanMs) return band;
    namedAt = middle;
    return `${band}<text class="fault" x="${x(middle)}%" y="${TOP - 4}">${escaped(kind)}</text>`;
  });
  const grid = scale.ticks.map(
    (tick) =>
      `<line x2="100%" y1="${y(tick)}" y2="${y(tick)}"/><text x="-6" y="${y(tick) + 4}" text-anchor="end">${scale.label(tick)}</text>`,
  );
  const times = roundTicks(spanMs)
    .filter((ms) => ms <= spanMs)
    .map((ms) => `<text x="${x(ms)}%" y="${TOP + HEIGHT + 18}" text-anchor="middle">${seconds(ms)}</text>`);
  // Steps, since a slope from one slice to the next would show a fault's failures outside its band.
  const lines = series.map(({ colour, values }) => {
    const steps = slices.map(({ start, end }, at) => {
      const value = values[at];
      if (value === undefined) return "";
      return `${values[at - 1] === undefined ? "M" : "L"}${x(start)} ${y(value)}H${x(end)}`;
    });
    return `<path stroke="${colour}" d="${steps.join("")}"/>`;
  });
  const whole = TOP + HEIGHT + 26;
  const plot = `<svg viewBox="0 0 100 ${whole}" preserveAspectRatio="none">${lines.join("")}</svg>`;
  const legend = series.map(({ name, colour }) => `<span style="color: ${colour}">— ${name}</span>`).join(" ");
  return `<h2>${title}</h2>
<p class="legend">${legend}</p>
<div class="chart"><svg width="100%" height="${whole}" role="img" aria-label="${title}">${[...grid, ...bands, ...times, plot].join("")}</svg></div>`;
}
