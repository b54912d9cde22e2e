import type { PeerId } from "./cluster-map.js";
import { type Layout, lowest } from "./layout.js";

export interface Ranking {
  readonly weight: number;
  list: readonly PeerId[];
}

/** Reordering a list makes requests under way retry, so it is done only for a gap of this fraction of a fair share. */
const TOLERATED_GAP = 0.05;

/** A range's first replica does the most work, so this reorders lists until each peer is first in its share of them. */
export function spreadFirstPlaces(layout: Layout, rankings: readonly Ranking[]): void {
  const firsts = new Map(layout.holders.map(({ id, target }) => [id, { due: target / layout.length, held: 0 }]));
  const count = ({ list, weight }: Ranking, sign: number): void => {
    const first = firsts.get(list[0] as PeerId);
    if (first) first.held += sign * weight;
  };
  /** The holder's fullness, halfway through gaining this weight. */
  const fullnessWith = (id: PeerId, weight: number): number => {
    const first = firsts.get(id);
    return first ? (first.held + weight / 2) / first.due : Infinity;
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
