import { type Random, randomBelow, shuffled } from "../../src/base/random.js";

/** The choices that a seed makes. */
export class Dice {
  constructor(readonly random: Random) {}

  chance(probability: number) {
    return this.random() < probability;
  }

  /** Both ends included. */
  whole(least: number, most: number) {
    return least + randomBelow(this.random, most - least + 1);
  }

  /** Every order of magnitude between the two is as likely as any other. */
  scale(least: number, most: number) {
    return least * (most / least) ** this.random();
  }

  pick<T>(items: readonly T[]) {
    return items[randomBelow(this.random, items.length)];
  }

  some<T>(items: readonly T[], count: number) {
    return shuffled(this.random, items).slice(0, count);
  }
}
