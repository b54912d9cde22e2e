import { type Random, randomBelow } from "../../src/base/random.js";

/** `FUZZ_SEEDS=50 npx vitest run test/fuzz` runs more than the one seed of `npm test`. FUZZ_FROM is the first. */
export const SEEDS = Array.from(
  { length: Number(process.env.FUZZ_SEEDS ?? 1) },
  (_, at) => Number(process.env.FUZZ_FROM ?? 1) + at,
);

/** How JavaScript and Node word the errors that no check foresaw. */
export const UNFORESEEN =
  /Cannot read|Cannot destructure|is not (a function|iterable)|Ringlet expected|out of range|outside buffer|Invalid (time|array|string)|call stack/;

const double = (value: number) => Buffer.from(new Float64Array([value]).buffer).reverse();
const DOUBLES = [0, -0, -1, 0.5, 1, 2 ** 32, 2 ** 52, 2 ** 52.9, 2 ** 53 - 2, 2 ** 53 - 1, 2 ** 53, Infinity, NaN];
const EDGES = [
  ...DOUBLES.map(double),
  ...["00", "ff", "80", "c0", "c1", "ffff", "00000000", "7fffffff", "ffffffff"].map((hex) => Buffer.from(hex, "hex")),
  // MessagePack: huge lengths, and msgpackr's records, references, big integers and regular expressions.
  ...["ddffffffff", "dfffffffff", "dbffffffff", "d4724091a161", "d66900000001", "d442ff", "d4780092a12ba0"].map((hex) =>
    Buffer.from(hex, "hex"),
  ),
  Buffer.from("\xa9__proto__", "latin1"),
];

export function pick<T>(random: Random, items: readonly T[]) {
  return items[randomBelow(random, items.length)];
}

export function noise(random: Random, maxBytes = 64) {
  return Buffer.from(Array.from({ length: randomBelow(random, maxBytes + 1) }, () => randomBelow(random, 256)));
}

/** A copy with one or more faults. Most keep its length, so that they get past the framing to the meaning. */
export function mutate(random: Random, original: Buffer): Buffer {
  const bytes = Buffer.from(original);
  const at = randomBelow(random, bytes.length + 1);
  const splice = (cut: number, piece: Buffer) =>
    Buffer.concat([bytes.subarray(0, at), piece, bytes.subarray(at + cut)]);
  const overwrite = (piece: Buffer, where: number) => {
    piece.copy(bytes, where);
    return bytes;
  };
  // Whole numbers stored as doubles begin with one of a few bytes.
  const numbers = [...bytes.keys()].filter((i) => bytes[i] === 0x42 || bytes[i] === 0x43 || bytes[i] === 0x3f);
  const changed = pick(random, [
    () => overwrite(Buffer.of(bytes[at] ^ (1 << randomBelow(random, 8))), at),
    () => overwrite(noise(random, 2), at),
    () => overwrite(pick(random, EDGES), at),
    () => overwrite(double(pick(random, DOUBLES)), at),
    () => overwrite(double(pick(random, DOUBLES)), pick(random, numbers) ?? at),
    () => splice(1, pick(random, EDGES)),
    () => splice(randomBelow(random, 16), noise(random, 8)),
    () => splice(0, random() < 0.1 ? Buffer.alloc(20_000, 0x91) : bytes.subarray(at, at + 32)),
    () => (random() < 0.5 ? bytes.subarray(0, at) : noise(random)),
  ])();
  return random() < 0.25 ? mutate(random, changed) : changed;
}
