import { type Random, randomBelow } from "../../base/random.js";

export const DISTRIBUTIONS = ["uniform", "zipfian", "latest"] as const;
export type Distribution = (typeof DISTRIBUTIONS)[number];

/** YCSB's skew. */
const THETA = 0.99;
/** Past this many terms, an integral gives the rest of the sum to nine digits. */
const SUMMED_TERMS = 1000;

/**
 * Picks the index of an item, of which there are `count()` and never fewer than at first. `zipfian` favours the first
 * items and `latest` the last. Their keys are scrambled, so the favourites lie all over the key space.
 */
export function chooser(distribution: Distribution, count: () => number, random: Random): () => number {
  if (distribution === "uniform") return () => randomBelow(random, count());
  const rank = zipfian(count(), random);
  return distribution === "zipfian" ? rank : () => count() - 1 - rank();
}

/** Rank r, from 0, comes up in proportion to 1 / (r + 1)^THETA. This is Gray's approximation, as in YCSB. */
function zipfian(ranks: number, random: Random): () => number {
  const total = zeta(ranks);
  const [first, firstTwo] = [1 / total, zeta(2) / total];
  const eta = (1 - (2 / ranks) ** (1 - THETA)) / (1 - firstTwo);
  return () => {
    const draw = random();
    if (draw < firstTwo) return draw < first ? 0 : 1;
    return Math.min(ranks - 1, Math.floor(ranks * (eta * (draw - 1) + 1) ** (1 / (1 - THETA))));
  };
}

function zeta(terms: number): number {
  const summed = Math.min(terms, SUMMED_TERMS);
  let sum = 0;
  for (let term = 1; term <= summed; term++) sum += term ** -THETA;
  return sum + ((terms + 0.5) ** (1 - THETA) - (summed + 0.5) ** (1 - THETA)) / (1 - THETA);
}
