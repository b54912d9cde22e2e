// JSON's numbers have any size and precision, and JavaScript's do not. So a document keeps each as its text.
import { invalid } from "../base/errors.js";

const LITERAL = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

/** A stored number that JavaScript cannot hold, such as 1234567890123456789. It is written back digit for digit. */
export class JsonNumber {
  constructor(readonly text: string) {
    if (typeof text !== "string" || !LITERAL.test(text)) {
      throw invalid('A JsonNumber takes the text of a number, such as "1234567890123456789"');
    }
    Object.freeze(this);
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  /** Throws, since arithmetic would round it. */
  valueOf(): never {
    throw invalid(`JavaScript cannot hold the number ${this.text.slice(0, 40)}: use its text`);
  }
}

/** The number is `sign` × 0.`digits` × 10^`exponent`. Equal numbers have equal parts. */
export interface DecimalParts {
  readonly sign: -1 | 0 | 1;
  /** With no zero at either end. */
  readonly digits: string;
  readonly exponent: bigint;
}

export function partsOf({ text }: JsonNumber): DecimalParts {
  const [, minus, whole = "", fraction = "", power = "0"] = LITERAL.exec(text) ?? [];
  const all = whole + fraction;
  const start = all.search(/[1-9]/);
  if (start < 0) return { sign: 0, digits: "", exponent: 0n };
  let end = all.length;
  while (all[end - 1] === "0") end--;
  const exponent = BigInt(power) + BigInt(whole.length - start);
  return { sign: minus ? -1 : 1, digits: all.slice(start, end), exponent };
}

/** Exact: 1.10 equals 1.1, and 9007199254740993 is above 9007199254740992. */
export function compareDecimals(a: JsonNumber, b: JsonNumber): number {
  if (a.text === b.text) return 0;
  // Rounding never reverses an order, so numbers that round apart need no closer look.
  const [roundA, roundB] = [Number(a.text), Number(b.text)];
  if (roundA !== roundB) return roundA < roundB ? -1 : 1;
  const [x, y] = [partsOf(a), partsOf(b)];
  if (x.sign !== y.sign) return x.sign < y.sign ? -1 : 1;
  if (x.exponent !== y.exponent) return x.exponent < y.exponent ? -x.sign : x.sign;
  return x.digits === y.digits ? 0 : x.digits < y.digits ? -x.sign : x.sign;
}

/** Digits on either side of the point. It covers every double, and keeps 1e999999999 + 1 from filling memory. */
export const MAX_SUM_DIGITS = 400;
const SMALL_INTEGER = /^-?\d{1,15}$/;

/** The exact sum in plain digits, with no fewer decimals than either has: 1.10 + 1 is 2.10. `undefined` if too long. */
export function addDecimals(a: JsonNumber, b: JsonNumber): JsonNumber | undefined {
  if (SMALL_INTEGER.test(a.text) && SMALL_INTEGER.test(b.text)) {
    return new JsonNumber(String(Number(a.text) + Number(b.text)));
  }
  const [x, y] = [scaledOf(a), scaledOf(b)];
  if (!x || !y) return undefined;
  const decimals = Math.max(x.decimals, y.decimals, 0);
  const sum = x.units * 10n ** BigInt(decimals - x.decimals) + y.units * 10n ** BigInt(decimals - y.decimals);
  const digits = String(sum < 0n ? -sum : sum).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  if (point > MAX_SUM_DIGITS) return undefined;
  return new JsonNumber(`${sum < 0n ? "-" : ""}${digits.slice(0, point)}${decimals ? "." : ""}${digits.slice(point)}`);
}

/** The number is `units` × 10^-`decimals`. */
function scaledOf({ text }: JsonNumber): { units: bigint; decimals: number } | undefined {
  const [, minus, whole = "", fraction = "", power = "0"] = LITERAL.exec(text) ?? [];
  const decimals = fraction.length - Number(power);
  if (decimals > MAX_SUM_DIGITS || whole.length + Number(power) > MAX_SUM_DIGITS) return undefined;
  return { units: BigInt(minus + whole + fraction), decimals };
}
