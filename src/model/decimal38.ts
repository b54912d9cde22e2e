// Numbers as DynamoDB has them: at most 38 significant digits, from 1e-130 to below 1e126, each with one spelling.
import { JsonNumber } from "./decimal.js";

export const MAX_DIGITS = 38;
export const LOWEST_POWER = -130;
export const HIGHEST_POWER = 125;

export type NumberFault = "malformed" | "too-precise" | "too-high" | "too-low";

/** Significant digits. The first has the weight 10^`power`. Zero has none. */
export interface Digits {
  readonly isNegative: boolean;
  readonly digits: string;
  readonly power: number;
}

const NUMBER = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+))?$/;
const SHORT_AND_PLAIN = /^(?:0|-?[1-9]\d{0,18}|-?(?:0|[1-9]\d{0,18})\.\d{0,18}[1-9])$/;

/** In plain digits, with no zero to spare. It reads more than JSON does, such as `+1`, `.5` and `007`. */
export function decimal38(text: string): JsonNumber | NumberFault {
  if (SHORT_AND_PLAIN.test(text)) return new JsonNumber(text);
  const parts = digitsOf(text);
  if (!parts) return "malformed";
  if (parts.digits.length > MAX_DIGITS) return "too-precise";
  if (parts.power > HIGHEST_POWER) return "too-high";
  return parts.power < LOWEST_POWER ? "too-low" : new JsonNumber(plainText(parts));
}

/** The spelling that `decimal38` gives. A number beyond its limits keeps its own. */
export function spellingOf({ text }: JsonNumber): string {
  const number = SHORT_AND_PLAIN.test(text) ? undefined : decimal38(text);
  return number instanceof JsonNumber ? number.text : text;
}

export function digitsOf(text: string): Digits | undefined {
  const [, sign, whole = "", fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
  const all = whole + fraction;
  if (all === "") return undefined;
  let [start, end] = [0, all.length];
  while (all[start] === "0") start++;
  if (start === end) return { isNegative: false, digits: "", power: 0 };
  while (all[end - 1] === "0") end--;
  return {
    isNegative: sign === "-",
    digits: all.slice(start, end),
    power: whole.length - start - 1 + Number(exponent),
  };
}

export function plainText({ isNegative, digits, power }: Digits): string {
  const sign = isNegative ? "-" : "";
  if (power < 0) return `${sign}0.${"0".repeat(-power - 1)}${digits}`;
  if (digits.length <= power + 1) return sign + digits.padEnd(power + 1, "0");
  return `${sign}${digits.slice(0, power + 1)}.${digits.slice(power + 1)}`;
}
