// The planner's scratch copy of one ring: pieces of ranges, and the peers that hold them.
import type { Member, PeerId, Range } from "./cluster-map.js";
import { type CopyLimits, copyLimits, type Domains, domainsOf } from "./failure-domains.js";
import { fairShares } from "./fair-share.js";
import type { Position } from "./position.js";
import { cutAt, type Ring, scaleOf, weigh } from "./range-weight.js";

/** A peer, as the planner sees it. */
export interface Holder extends Domains {
  readonly id: PeerId;
  readonly index: number;
  readonly weight: number;
  /** It cannot copy for now, as when it is down, so it keeps what it has and gets nothing. */
  readonly pinned: boolean;
  readonly pieces: Set<Piece>;
  /** By index, the weight that it holds together with each other holder. */
  readonly shared: number[];
  load: number;
  target: number;
}

export interface Piece {
  /** The range that it was cut from. */
  readonly range: Range;
  /** The holders that have it already, or will once the moves under way are done. */
  readonly before: readonly Holder[];
  readonly start: Position;
  end: Position;
  weight: number;
  /** The very array `before` until the planner changes it. */
  holders: readonly Holder[];
}

/** Keeps a ratio finite when pinned holders leave nothing for another. */
const LEAST_TARGET = 1e-6;

export class Layout {
  readonly holders: readonly Holder[];
  /** In no order. */
  readonly pieces: Piece[] = [];
  /** How long a list should be. */
  readonly length: number;
  readonly limits: CopyLimits;
  /** Hot ranges stay where they are, except that a joiner must get its share even if they are all there is. */
  readonly keepsHot: boolean;

  constructor(table: Ring, members: readonly Member[], leftOut: ReadonlySet<PeerId>) {
    const { ring, options } = table;
    const weightOf = scaleOf(table);
    this.keepsHot = !members.some(({ id, state }) => state === "joining" && !leftOut.has(id));
    const present = members.filter(({ id }) => !leftOut.has(id) || ring.some((range) => listOf(range).includes(id)));
    const domains = domainsOf(present);
    this.holders = present.map(({ id, weight }, index) => ({
      id,
      index,
      weight,
      ...(domains[index] as Domains),
      pinned: leftOut.has(id),
      pieces: new Set(),
      shared: new Array<number>(present.length).fill(0),
      load: 0,
      target: 0,
    }));
    const byId = new Map(this.holders.map((holder) => [holder.id, holder]));
    for (const range of ring) {
      const before = listOf(range)
        .map((id) => byId.get(id))
        .filter((holder) => holder !== undefined);
      const piece: Piece = { range, before, start: range.start, end: range.end, weight: weightOf(range), holders: [] };
      this.pieces.push(piece);
      for (const holder of before) this.add(piece, holder);
      piece.holders = before;
    }
    this.length = Math.min(options.replicas, present.length);
    this.limits = copyLimits(this.holders, this.length);
    this.aim();
  }

  /** Sets every holder's target. A pinned one's is whatever it holds now. */
  aim(): void {
    const claims = this.holders.map(({ weight, zone, host, pinned, load }) => ({
      weight,
      zone,
      host,
      pinned: pinned ? load : undefined,
    }));
    const targets = fairShares(claims, this.length, this.limits);
    for (const holder of this.holders) holder.target = Math.max(LEAST_TARGET, targets[holder.index] as number);
  }

  /** Whether the taker may have a copy, if need be in the giver's place. */
  accepts(piece: Piece, taker: Holder, giver?: Holder): boolean {
    if (taker.pinned) return false;
    let inZone = 0;
    let onHost = 0;
    for (const holder of piece.holders) {
      if (holder === taker) return false;
      if (holder === giver || holder.zone !== taker.zone) continue;
      inZone++;
      if (holder.host === taker.host) onHost++;
    }
    return inZone < this.limits.zone && onHost < this.limits.host;
  }

  add(piece: Piece, holder: Holder): void {
    this.count(piece, holder, piece.weight);
    piece.holders = [...piece.holders, holder];
    holder.pieces.add(piece);
  }

  drop(piece: Piece, holder: Holder): void {
    piece.holders = piece.holders.filter((other) => other !== holder);
    this.count(piece, holder, -piece.weight);
    holder.pieces.delete(piece);
  }

  /** Shortens the piece to this weight, and returns a new piece for the rest, unless it is too fine to cut. */
  cut(piece: Piece, weight: number): Piece | undefined {
    const start = cutAt(piece, weight);
    if (start === undefined) return undefined;
    const rest = { ...piece, start, weight: weigh({ start, end: piece.end }) };
    piece.end = start;
    piece.weight = weigh(piece);
    this.pieces.push(rest);
    for (const holder of rest.holders) holder.pieces.add(rest);
    return rest;
  }

  /** The weight to be copied to get from the ring to this layout. */
  get copied(): number {
    let sum = 0;
    for (const { holders, before, weight } of this.pieces) {
      for (const holder of holders) if (!before.includes(holder)) sum += weight;
    }
    return sum;
  }

  private count(piece: Piece, holder: Holder, weight: number): void {
    holder.load += weight;
    for (const other of piece.holders) {
      const together = (holder.shared[other.index] as number) + weight;
      holder.shared[other.index] = together;
      other.shared[holder.index] = together;
    }
  }
}

/** The list that the range has, or is moving to. */
export function listOf(range: Range): readonly PeerId[] {
  return range.next ?? range.replicas;
}

export function fullness({ load, target }: Holder): number {
  return load / target;
}

/**
 * How much of its data the holder shares with the piece's other holders. Keeping this low matters when a peer leaves:
 * one that already holds all of the leaver's ranges can take none of them, and other data must move to make up for it.
 */
export function crowding(piece: Piece, holder: Holder, except?: Holder): number {
  let sum = 0;
  for (const other of piece.holders) {
    if (other !== holder && other !== except) sum += (holder.shared[other.index] as number) / other.target;
  }
  return sum / holder.target;
}

/** The item with the lowest score, the first of them on a tie. */
export function lowest<T>(items: Iterable<T>, score: (item: T) => number): T | undefined {
  let best: T | undefined;
  let bestScore = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const itemScore = score(item);
    if (itemScore < bestScore) [best, bestScore] = [item, itemScore];
  }
  return best;
}
