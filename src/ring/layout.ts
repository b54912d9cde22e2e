// The planner's scratch copy of one ring: pieces of ranges, and the peers that hold them.
import type { Member, PeerId, Range } from "./cluster-map.js";
import { copiesPerZone, fairShares } from "./fair-share.js";
import type { Position } from "./position.js";
import { cutAt, type Ring, scaleOf, weigh } from "./range-weight.js";

export interface Host {
  readonly id: PeerId;
  readonly index: number;
  readonly weight: number;
  readonly zone: number;
  /** It is left out for now: it keeps what it has and gets nothing. */
  readonly pinned: boolean;
  readonly pieces: Set<Piece>;
  /** By index, the weight that it holds together with each other host. */
  readonly shared: number[];
  load: number;
  target: number;
}

export interface Piece {
  /** The range that it was cut from. */
  readonly range: Range;
  /** The hosts that have it already, or will once the moves under way are done. */
  readonly before: readonly Host[];
  readonly start: Position;
  end: Position;
  weight: number;
  /** The very array `before` until the planner changes it. */
  hosts: readonly Host[];
}

/** Keeps a ratio finite when pinned hosts leave nothing for another. */
const LEAST_TARGET = 1e-6;

export class Layout {
  readonly hosts: readonly Host[];
  /** In no order. */
  readonly pieces: Piece[] = [];
  /** How long a list should be. */
  readonly length: number;
  readonly perZone: number;
  /** Hot ranges stay where they are, except that a joiner must get its share even if they are all there is. */
  readonly keepsHot: boolean;

  constructor(table: Ring, members: readonly Member[], leftOut: ReadonlySet<PeerId>) {
    const { ring, options } = table;
    const weightOf = scaleOf(table);
    this.keepsHot = !members.some(({ id, state }) => state === "joining" && !leftOut.has(id));
    const present = members.filter(({ id }) => !leftOut.has(id) || ring.some((range) => listOf(range).includes(id)));
    this.hosts = present.map(({ id, weight, zone }, index) => ({
      id,
      index,
      weight,
      // A peer with no zone is a zone of its own.
      zone: zone === "" ? index : present.findIndex((other) => other.zone === zone),
      pinned: leftOut.has(id),
      pieces: new Set(),
      shared: new Array<number>(present.length).fill(0),
      load: 0,
      target: 0,
    }));
    const byId = new Map(this.hosts.map((host) => [host.id, host]));
    for (const range of ring) {
      const before = listOf(range)
        .map((id) => byId.get(id))
        .filter((host) => host !== undefined);
      const piece: Piece = { range, before, start: range.start, end: range.end, weight: weightOf(range), hosts: [] };
      this.pieces.push(piece);
      for (const host of before) this.add(piece, host);
      piece.hosts = before;
    }
    this.length = Math.min(options.replicas, present.length);
    this.perZone = copiesPerZone(this.hosts, this.length);
    this.aim();
  }

  /** Sets every host's target. A pinned one's is whatever it holds now. */
  aim(): void {
    const claims = this.hosts.map(({ weight, zone, pinned, load }) => ({
      weight,
      zone,
      pinned: pinned ? load : undefined,
    }));
    const targets = fairShares(claims, this.length, this.perZone);
    for (const host of this.hosts) host.target = Math.max(LEAST_TARGET, targets[host.index] as number);
  }

  /** Whether the taker may have a copy, if need be in the giver's place. */
  accepts(piece: Piece, taker: Host, giver?: Host): boolean {
    if (taker.pinned) return false;
    let inZone = 0;
    for (const host of piece.hosts) {
      if (host === taker) return false;
      if (host !== giver && host.zone === taker.zone) inZone++;
    }
    return inZone < this.perZone;
  }

  add(piece: Piece, host: Host): void {
    this.count(piece, host, piece.weight);
    piece.hosts = [...piece.hosts, host];
    host.pieces.add(piece);
  }

  drop(piece: Piece, host: Host): void {
    piece.hosts = piece.hosts.filter((other) => other !== host);
    this.count(piece, host, -piece.weight);
    host.pieces.delete(piece);
  }

  /** Shortens the piece to this weight, and returns a new piece for the rest, unless it is too fine to cut. */
  cut(piece: Piece, weight: number): Piece | undefined {
    const start = cutAt(piece, weight);
    if (start === undefined) return undefined;
    const rest = { ...piece, start, weight: weigh({ start, end: piece.end }) };
    piece.end = start;
    piece.weight = weigh(piece);
    this.pieces.push(rest);
    for (const host of rest.hosts) host.pieces.add(rest);
    return rest;
  }

  /** The weight to be copied to get from the ring to this layout. */
  get copied(): number {
    let sum = 0;
    for (const { hosts, before, weight } of this.pieces) {
      for (const host of hosts) if (!before.includes(host)) sum += weight;
    }
    return sum;
  }

  private count(piece: Piece, host: Host, weight: number): void {
    host.load += weight;
    for (const other of piece.hosts) {
      const together = (host.shared[other.index] as number) + weight;
      host.shared[other.index] = together;
      other.shared[host.index] = together;
    }
  }
}

/** The list that the range has, or is moving to. */
export function listOf(range: Range): readonly PeerId[] {
  return range.next ?? range.replicas;
}

export function fullness({ load, target }: Host): number {
  return load / target;
}

/**
 * How much of its data the host shares with the piece's other hosts. Keeping this low matters when a peer leaves:
 * one that already holds all of the leaver's ranges can take none of them, and other data must move to make up for it.
 */
export function crowding(piece: Piece, host: Host, except?: Host): number {
  let sum = 0;
  for (const other of piece.hosts) {
    if (other !== host && other !== except) sum += (host.shared[other.index] as number) / other.target;
  }
  return sum / host.target;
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
