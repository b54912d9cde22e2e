import { randomFillSync } from "node:crypto";

/** A uniform number in [0, 1). */
export type Random = () => number;

const TWO_TO_48 = 2 ** 48;

const DRAW_BYTES = 6;
/** Asking the system takes microseconds however little is asked for, so it is asked for many draws at once. */
const drawn = Buffer.alloc(128 * DRAW_BYTES);
let drawnAt = 0;

export const systemRandom: Random = () => {
  if (drawnAt === 0) drawnAt = randomFillSync(drawn).length;
  drawnAt -= DRAW_BYTES;
  return drawn.readUIntBE(drawnAt, DRAW_BYTES) / TWO_TO_48;
};

/** SplitMix32, two draws a number: the same seed gives the same sequence on every machine. */
export function seededRandom(seed: number): Random {
  let state = Math.imul(seed, 0x2c1b3c6d) ^ 0x5bd1e995;
  const draw24 = (): number => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return (mixed ^ (mixed >>> 15)) >>> 8;
  };
  return () => (draw24() * 2 ** 24 + draw24()) / TWO_TO_48;
}

/** A whole number in [0, bound). */
export function randomBelow(random: Random, bound: number): number {
  return Math.floor(random() * bound);
}

/** 48 random bits, for ids that are stored in every record. */
export function randomNumericId(random: Random): number {
  return randomBelow(random, TWO_TO_48);
}

/** Sixteen hexadecimal digits. */
export function randomId(random: Random): string {
  const half = (): string =>
    randomBelow(random, 2 ** 32)
      .toString(16)
      .padStart(8, "0");
  return half() + half();
}

/** The eight digits past the sixteenth salt the versions that the cluster issues. */
export function randomClusterId(random: Random): string {
  return randomId(random) + randomId(random).slice(8);
}

export function shuffled<T>(random: Random, items: Iterable<T>): T[] {
  return [...items]
    .map((item) => ({ item, rank: random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}
