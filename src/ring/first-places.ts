import type { PeerId } from "./cluster-map.js";
import { type Layout, lowest } from "./layout.js";

export interface Ranking {
  readonly weight: number;
  list: readonly PeerId[];
}

/** A new order costs a generation, so first places change hands only across a gap this wide, in fair shares. */
const TOLERATED_GAP = 0.05;

/** Reorders lists so that each holder is first in its share of them. No data moves. */
export function spreadFirstPlaces(layout: Layout, rankings: readonly Ranking[]): void {
  const tallies = new Map(layout.holders.map(({ id, target }) => [id, { due: target / layout.length, held: 0 }]));
  const count = ({ list, weight }: Ranking, sign: number): void => {
    const tally = tallies.get(list[0] as PeerId);
    if (tally) tally.held += sign * weight;
  };
  /** The holder's fullness, halfway through gaining this weight. */
  const fullnessWith = (id: PeerId, weight: number): number => {
    const tally = tallies.get(id);
    return tally ? (tally.held + weight / 2) / tally.due : Infinity;
  };
  for (const ranking of rankings) count(ranking, 1);
  // Each swap lowers the sum of the squared errors, so the passes end.
  for (let swapped = true; swapped; ) {
    swapped = false;
    for (const ranking of rankings) {
      const { list, weight } = ranking;
      const heir = lowest(list, (id) => fullnessWith(id, weight));
      if (heir === undefined || weight === 0) continue;
      if (fullnessWith(list[0] as PeerId, -weight) - fullnessWith(heir, weight) <= TOLERATED_GAP) continue;
      count(ranking, -1);
      ranking.list = [heir, ...list.filter((id) => id !== heir)];
      count(ranking, 1);
      swapped = true;
    }
  }
}
