// Random attribute values, and what DynamoDB does with them, worked out naively on their wire form.
import fc from "fast-check";

export const SEEDED = { seed: 19, numRuns: 400 };
const SCALE = 200;

/** The number × 10^200, exactly. */
export function scaled(text: string): bigint {
  const [mantissa, power = "0"] = text.toLowerCase().split("e");
  const [whole, fraction = ""] = mantissa.split(".");
  return BigInt(whole + fraction) * 10n ** BigInt(SCALE + Number(power) - fraction.length);
}

export function unscaled(units: bigint): string {
  const digits = String(units < 0n ? -units : units).padStart(SCALE + 1, "0");
  const text = `${digits.slice(0, -SCALE)}.${digits.slice(-SCALE)}`.replace(/\.?0*$/, "");
  return units < 0n ? `-${text}` : text;
}

export function isStorable(units: bigint): boolean {
  const digits = String(units < 0n ? -units : units);
  const power = digits.length - 1 - SCALE;
  return units === 0n || (digits.replace(/0+$/, "").length <= 38 && power >= -130 && power <= 125);
}

/** Of two values that are both S, N or B. Otherwise `NaN`. */
export function order(a, b): number {
  if (a?.N !== undefined && b?.N !== undefined) return Math.sign(Number(scaled(a.N) - scaled(b.N)));
  if (a?.S !== undefined && b?.S !== undefined) return Buffer.compare(Buffer.from(a.S), Buffer.from(b.S));
  if (a?.B !== undefined && b?.B !== undefined) return Buffer.compare(bytesOf(a), bytesOf(b));
  return Number.NaN;
}

export const bytesOf = ({ B }) => Buffer.from(B, "base64");
export const typeOf = (value) => Object.keys(value)[0];
export const setOf = (type, elements) => ({
  [type]: [...new Set(elements)].sort((a, b) => order({ [type[0]]: a }, { [type[0]]: b })),
});

export const spelledNumbers = fc
  .tuple(fc.constantFrom("", "-", "+"), fc.stringMatching(/^\d{1,24}$/), fc.stringMatching(/^(\.\d{0,24})?$/))
  .chain((parts) =>
    fc.integer({ min: -150, max: 150 }).map((power) => `${parts.join("")}${power % 3 ? `E${power}` : ""}`),
  );
const smallNumbers = fc.constantFrom("0", "1", "-1", "-1.5", "2", "10", "0.1", "9".repeat(38));
const wideNumbers = spelledNumbers.map(scaled).filter(isStorable).map(unscaled);

/** From small alphabets, so that values are often equal, or begin alike. */
export const SCALARS = {
  S: fc.string({ unit: fc.constantFrom("a", "b", "\0", '"', "é", "\uffff", "😀"), maxLength: 3 }),
  N: fc.oneof(smallNumbers, smallNumbers, wideNumbers),
  B: fc
    .array(fc.constantFrom(0, 1, 127, 128, 255), { maxLength: 3 })
    .map((bytes) => Buffer.from(bytes).toString("base64")),
};

export function valuesWith(names: string[]) {
  return fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      ...Object.entries(SCALARS).map(([type, scalars]) => scalars.map((scalar) => ({ [type]: scalar }))),
      fc.constantFrom({ BOOL: true }, { BOOL: false }, { NULL: true }),
      fc
        .constantFrom("S", "N", "B")
        .chain((type) => fc.array(SCALARS[type], { minLength: 1, maxLength: 3 }).map((all) => setOf(`${type}S`, all))),
      { weight: 2, arbitrary: fc.array(tie("value"), { maxLength: 3 }).map((L) => ({ L })) },
      { weight: 2, arbitrary: tie("item").map((M) => ({ M })) },
    ),
    item: fc.array(fc.tuple(fc.constantFrom(...names), tie("value")), { maxLength: 4 }).map(Object.fromEntries),
  }));
}
