import { defined } from "../base/errors.js";
import { crowding, fullness, type Host, type Layout, lowest, type Piece } from "./layout.js";

/** Small enough that mixing only decides between hosts that are about as full. */
const CROWDING_WEIGHT = 0.002;

/** Gives every list its right length and zones, changing no entry that can stay. Balance comes afterwards. */
export function mendLists(layout: Layout): void {
  for (const piece of layout.pieces) trim(layout, piece);
  layout.aim();
  // Heavy pieces go first, while there is room for them.
  const short = layout.pieces.filter(({ hosts }) => hosts.length < layout.length).sort((a, b) => b.weight - a.weight);
  for (const piece of short) fill(layout, piece);
}

function trim(layout: Layout, piece: Piece): void {
  for (;;) {
    const { hosts } = piece;
    const crowded = hosts.filter((host) => countInZone(hosts, host) > layout.perZone);
    if (crowded.length === 0 && hosts.length <= layout.length) return;
    // A pinned host goes before a live one: the list that remains must be able to make a quorum.
    const surplus = lowest(crowded.length > 0 ? crowded : hosts, (host) => (host.pinned ? -Infinity : -fullness(host)));
    layout.drop(piece, defined(surplus, "a host to drop"));
  }
}

function fill(layout: Layout, piece: Piece): void {
  const need = (host: Host): number =>
    (host.load + piece.weight / 2) / host.target + CROWDING_WEIGHT * crowding(piece, host);
  const isSpare = (host: Host): boolean => !piece.hosts.includes(host);
  while (piece.hosts.length < layout.length) {
    // When the right zone's hosts are all pinned, a copy in the wrong zone is better than none.
    const taker =
      lowest(layout.hosts, (host) => (layout.accepts(piece, host) ? need(host) : Infinity)) ??
      piece.before.find(isSpare) ??
      lowest(layout.hosts, (host) => (isSpare(host) && !host.pinned ? need(host) : Infinity));
    if (!taker) return;
    layout.add(piece, taker);
  }
}

function countInZone(hosts: readonly Host[], { zone }: Host): number {
  let count = 0;
  for (const host of hosts) if (host.zone === zone) count++;
  return count;
}
