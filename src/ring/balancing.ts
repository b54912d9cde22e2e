// Evens out how much of a table each peer holds. A peer is balanced anywhere in a band around its target, from FLOOR to
// CEILING. An exact target could never be met with whole ranges, and data would move for ever.
import { crowding, fullness, type Holder, type Layout, lowest, type Piece } from "./layout.js";

const CEILING = 1.0195;
export const FLOOR = 0.97;
/** A whole range moves only for a clear gain, so that ranges a hash apart in size do not trade places. */
const CLEAR_GAIN = 0.99;

interface Hop {
  readonly giver: Holder;
  readonly taker: Holder;
}

/**
 * Brings every holder into the band, halving a piece when none is small enough. A step may take a holder past its target
 * by the fraction `overshoot`, which is inside the band: so each step shrinks what lies outside, and the steps end.
 */
export function balanceBySplitting(layout: Layout, overshoot: number): void {
  const stuck = new Set<Holder>();
  for (let progressed = false; ; ) {
    const worst = lowest(layout.holders, (holder) => (stuck.has(holder) ? Infinity : urgency(holder)));
    if (!worst) {
      if (!progressed || stuck.size === 0) return;
      stuck.clear();
      progressed = false;
    } else if (shiftWeight(layout, worst, overshoot, true) || shiftWeight(layout, worst, overshoot, false))
      progressed = true;
    else stuck.add(worst);
  }
}

/** Moves whole pieces for as long as one lowers the sum of the squared errors. `slack` widens the band. */
export function balanceWhole(layout: Layout, slack = 0): void {
  while (moveOneWhole(layout, slack));
}

function moveOneWhole(layout: Layout, slack: number): boolean {
  const takers = layout.holders.filter(({ pinned }) => !pinned).sort((a, b) => fullness(a) - fullness(b));
  for (const giver of takers.toReversed()) {
    for (const taker of takers) {
      const gap = fullness(giver) - fullness(taker);
      if (gap <= 0 || (fullness(giver) <= CEILING + slack && fullness(taker) >= FLOOR - slack)) break;
      const limit = (CLEAR_GAIN * 2 * gap) / (1 / giver.target + 1 / taker.target);
      const hop = { giver, taker };
      const fitting = offers(layout, hop, false).filter(({ weight }) => weight < limit);
      const piece = choose(fitting, hop, ({ weight }) => Math.abs(weight - limit / 2));
      if (!piece) continue;
      hand(layout, piece, hop);
      return true;
    }
  }
  return false;
}

/** Lowest for the fullest holder above the band, then for the emptiest below it. */
function urgency(holder: Holder): number {
  if (holder.pinned) return Infinity;
  const ratio = fullness(holder);
  if (ratio > CEILING) return -ratio;
  return ratio < FLOOR ? ratio : Infinity;
}

/** Passes one piece's weight along a path between this holder and one on the other side of its target. */
function shiftWeight(layout: Layout, holder: Holder, overshoot: number, freeOnly: boolean): boolean {
  const path = findPath(layout, holder, freeOnly);
  const [source, sink] = [path[0]?.giver, path.at(-1)?.taker];
  if (!source || !sink) return false;
  const offered = path.map((hop) => offers(layout, hop, freeOnly));
  const limit = Math.min(
    source.load - source.target * (1 - overshoot),
    sink.target * (1 + overshoot) - sink.load,
    ...offered.map((pieces) => pieces.reduce((most, { weight }) => Math.max(most, weight), 0)),
  );
  let amount: number | undefined;
  for (const hop of path) {
    const pieces = amount === undefined ? (offered[0] as Piece[]) : offers(layout, hop, freeOnly);
    const piece =
      amount === undefined ? takeAtMost(layout, pieces, hop, limit) : takeExactly(layout, pieces, hop, amount);
    if (!piece) break;
    amount = piece.weight;
    hand(layout, piece, hop);
  }
  return true;
}

/** The heaviest piece that fits, or else a part of the lightest. Cutting only then is what keeps a ring small. */
function takeAtMost(layout: Layout, pieces: Piece[], hop: Hop, limit: number): Piece | undefined {
  const piece = choose(pieces, hop, ({ weight }) => (weight <= limit ? -weight : weight));
  while (piece && piece.weight > limit && layout.cut(piece, piece.weight / 2));
  return piece;
}

/** A holder in the middle of a path must pass on just what it got, or the step would unbalance it. */
function takeExactly(layout: Layout, pieces: Piece[], hop: Hop, amount: number): Piece | undefined {
  const piece = choose(pieces, hop, ({ weight }) => (weight >= amount ? weight : 2 - weight));
  if (piece && piece.weight > amount) layout.cut(piece, amount);
  return piece;
}

/** The best fit among the pieces that can move soonest and cheapest, and of those the one that mixes holders best. */
function choose(pieces: Piece[], hop: Hop, misfit: (piece: Piece) => number): Piece | undefined {
  const { giver, taker } = hop;
  const mustWait = ({ range }: Piece): number => Number(range.next !== undefined || range.former.includes(taker.id));
  let best = pieces;
  for (const score of [mustWait, (piece: Piece): number => cost(piece, hop), misfit]) {
    const least = best.reduce((low, piece) => Math.min(low, score(piece)), Infinity);
    best = best.filter((piece) => score(piece) === least);
  }
  return lowest(best, (piece) => crowding(piece, taker, giver) - crowding(piece, giver));
}

/** Breadth first, trying the holders that would gain most first. Empty when there is no path. */
function findPath(layout: Layout, from: Holder, freeOnly: boolean): Hop[] {
  const sign = fullness(from) > 1 ? 1 : -1;
  let unseen = layout.holders
    .filter((holder) => holder !== from && !holder.pinned)
    .sort((a, b) => sign * (fullness(a) - fullness(b)));
  const candidates = freeOnly ? freeCandidates() : ({ giver }: Hop): Iterable<Piece> => giver.pieces;
  const queue: [Holder, Hop[]][] = [[from, []]];
  for (const [near, path] of queue) {
    const unreached: Holder[] = [];
    for (const far of unseen) {
      const hop = sign > 0 ? { giver: near, taker: far } : { giver: far, taker: near };
      if (!hasOffer(layout, candidates(hop), hop, freeOnly)) {
        unreached.push(far);
        continue;
      }
      const longer = sign > 0 ? [...path, hop] : [hop, ...path];
      if (sign * (fullness(far) - 1) < 0) return longer;
      queue.push([far, longer]);
    }
    unseen = unreached;
  }
  return [];
}

/**
 * The pieces that a hop may move for free. Most have none, and trying each of a giver's pieces on every taker to learn
 * that would stall a peer for seconds when many join at once.
 */
function freeCandidates(): (hop: Hop) => Iterable<Piece> {
  const known = new Map<Holder, { gained: Piece[]; displaced: Set<Holder> }>();
  return ({ giver, taker }) => {
    let changes = known.get(giver);
    if (!changes) {
      changes = { gained: [], displaced: new Set() };
      known.set(giver, changes);
      for (const piece of giver.pieces) {
        if (piece.holders === piece.before) continue;
        if (!piece.before.includes(giver)) changes.gained.push(piece);
        for (const holder of piece.before) if (!piece.holders.includes(holder)) changes.displaced.add(holder);
      }
    }
    return changes.displaced.has(taker) ? giver.pieces : changes.gained;
  };
}

function offers(layout: Layout, hop: Hop, freeOnly: boolean): Piece[] {
  return [...hop.giver.pieces].filter((piece) => isOffered(layout, piece, hop, freeOnly));
}

function hasOffer(layout: Layout, pieces: Iterable<Piece>, hop: Hop, freeOnly: boolean): boolean {
  for (const piece of pieces) if (isOffered(layout, piece, hop, freeOnly)) return true;
  return false;
}

function isOffered(layout: Layout, piece: Piece, hop: Hop, freeOnly: boolean): boolean {
  if (piece.range.hot && layout.keepsHot) return false;
  return piece.weight > 0 && (!freeOnly || cost(piece, hop) <= 0) && layout.accepts(piece, hop.taker, hop.giver);
}

/** The copies that a hop adds to the plan. Sending elsewhere a copy that was to be made anyway is free. */
function cost({ before }: Piece, { giver, taker }: Hop): number {
  return Number(before.includes(giver)) - Number(before.includes(taker));
}

function hand(layout: Layout, piece: Piece, { giver, taker }: Hop): void {
  layout.drop(piece, giver);
  layout.add(piece, taker);
}
