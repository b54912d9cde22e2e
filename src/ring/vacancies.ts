import { defined } from "../base/errors.js";
import type { Domains } from "./failure-domains.js";
import { crowding, fullness, type Holder, type Layout, lowest, type Piece } from "./layout.js";

/** Small enough that mixing only decides between holders that are about as full. */
const CROWDING_WEIGHT = 0.002;

/** Gives every list its right length, zones and hosts, changing no entry that can stay. Balance comes afterwards. */
export function mendLists(layout: Layout): void {
  for (const piece of layout.pieces) trim(layout, piece);
  layout.aim();
  // Heavy pieces go first, while there is room for them.
  const short = layout.pieces
    .filter(({ holders }) => holders.length < layout.length)
    .sort((a, b) => b.weight - a.weight);
  for (const piece of short) fill(layout, piece);
}

function trim(layout: Layout, piece: Piece): void {
  for (;;) {
    const { holders } = piece;
    const crowdedIn = (domain: keyof Domains): Holder[] =>
      holders.filter((holder) => countIn(domain, holders, holder) > layout.limits[domain]);
    // A host lies within one zone, so dropping a copy from a crowded host may mend its zone too.
    const onCrowdedHosts = crowdedIn("host");
    const crowded = onCrowdedHosts.length > 0 ? onCrowdedHosts : crowdedIn("zone");
    if (crowded.length === 0 && holders.length <= layout.length) return;
    // A pinned holder may be down. It goes before a live one, so that the list that remains can make a quorum.
    const surplus = lowest(crowded.length > 0 ? crowded : holders, (holder) =>
      holder.pinned ? -Infinity : -fullness(holder),
    );
    layout.drop(piece, defined(surplus, "a holder to drop"));
  }
}

function fill(layout: Layout, piece: Piece): void {
  const need = (holder: Holder): number =>
    (holder.load + piece.weight / 2) / holder.target + CROWDING_WEIGHT * crowding(piece, holder);
  const isSpare = (holder: Holder): boolean => !piece.holders.includes(holder);
  while (piece.holders.length < layout.length) {
    // When the right zone's holders are all pinned, a copy in the wrong zone is better than none.
    const taker =
      lowest(layout.holders, (holder) => (layout.accepts(piece, holder) ? need(holder) : Infinity)) ??
      piece.before.find(isSpare) ??
      lowest(layout.holders, (holder) => (isSpare(holder) && !holder.pinned ? need(holder) : Infinity));
    if (!taker) return;
    layout.add(piece, taker);
  }
}

function countIn(domain: keyof Domains, holders: readonly Holder[], { [domain]: own }: Holder): number {
  let count = 0;
  for (const holder of holders) if (holder[domain] === own) count++;
  return count;
}
