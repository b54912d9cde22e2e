import { RingletError } from "./errors.js";

/** Each unit's name and worth, smallest first. */
type Units = readonly (readonly [name: string, worth: number])[];

const DURATIONS: Units = Object.entries({ ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 });
const BINARY_SIZES: Units = Object.entries({ B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 });
const SIZES: Units = [...BINARY_SIZES, ...Object.entries({ kB: 1e3, KB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12 })];

/** Bytes, from text such as "256MiB" or "1.5 GB". `what` names the option in an error. */
export function parseSize(text: unknown, what = "The size"): number {
  return parse(text, SIZES, what, "256MiB");
}

/** Milliseconds, from text such as "30m". `what` names the option in an error. */
export function parseDuration(text: unknown, what = "The duration"): number {
  return parse(text, DURATIONS, what, "30s");
}

export function formatSize(bytes: number): string {
  return format(bytes, BINARY_SIZES, " ");
}

export function formatDuration(durationMs: number): string {
  return format(durationMs, DURATIONS, "");
}

/** A fraction as a whole percentage. Rounding never makes some read as none, or most as all. */
export function formatShare(share: number): string {
  if (share > 0 && share < 0.01) return "under 1%";
  return `${Math.min(Math.round(share * 100), share < 1 ? 99 : 100)}%`;
}

function parse(text: unknown, units: Units, what: string, example: string): number {
  const [, digits, name] = (typeof text === "string" && /^(\d+(?:\.\d+)?) ?([A-Za-z]+)$/.exec(text)) || [];
  const worth = units.find((unit) => unit[0] === name)?.[1];
  if (worth === undefined) {
    const names = units.map((unit) => unit[0]).join(", ");
    const given = typeof text === "string" ? `, not ${JSON.stringify(text.slice(0, 40))}` : "";
    throw new RingletError("invalid", `${what} must be a number with a unit (${names}), such as "${example}"${given}`);
  }
  const exact = Number(digits) * worth;
  // Zero often means "none", which is not what someone who wrote a tiny amount asked for.
  const amount = exact > 0 ? Math.max(1, Math.round(exact)) : 0;
  if (!Number.isSafeInteger(amount)) throw new RingletError("invalid", `${what} is too large: give a smaller one`);
  return amount;
}

function format(amount: number, units: Units, gap: string): string {
  const [name, worth] = units.findLast((unit, index) => index === 0 || amount >= unit[1]) as Units[number];
  return `${Number((amount / worth).toFixed(1))}${gap}${name}`;
}
