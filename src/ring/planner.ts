import { invalid } from "../base/errors.js";
import { memoized } from "../base/memo.js";
import {
  type ClusterMap,
  isStaying,
  type Member,
  type PeerId,
  type Range,
  rangesOf,
  samePeers,
  type Table,
  type TableOptions,
} from "./cluster-map.js";
import { type Ranking, spreadFirstPlaces } from "./first-places.js";
import { startOfKey } from "./keys.js";
import { type Layout, listOf, type Piece } from "./layout.js";
import { activated, nextMap, sameItems } from "./next-map.js";
import { HASH_SPACE, type Position, positionAtHash, tableSpan } from "./position.js";
import { canBegin, type Move, withHot, withMoves, withSplits } from "./range-edits.js";
import { scaleOf } from "./range-weight.js";
import { arrange } from "./strategies.js";
import { planEach, type TablePlan } from "./table-plans.js";

/** What can begin now. Work on a range that is moving, or that a newcomer has yet to drop, is left to a later plan. */
export interface Plan {
  /** The epoch of the map that it was made for. */
  readonly epoch: number;
  readonly splits: readonly Position[];
  /** Of the ranges as they are after the splits. A move that only reorders a list copies nothing. */
  readonly moves: readonly Move[];
  /** Joiners for which there is nothing to take. They become active as they are. */
  readonly admitted: readonly PeerId[];
  /** Whether a join, a leave, a removal or a replica count calls for it. If not, it merely evens things out. */
  readonly needed: boolean;
  /** In a plan of load balancing: the starts of the ranges to mark as hot, so that this planner leaves them alone. */
  readonly hot?: readonly Position[];
}

interface Placement extends Ranking {
  readonly piece: Piece;
}

const NOBODY: ReadonlySet<PeerId> = new Set();

/** The way from this map to balance. Peers in `leftOut`, such as the dead, get nothing new. */
export function plan(map: ClusterMap, leftOut: ReadonlySet<PeerId> = NOBODY): Plan {
  const circumstances = JSON.stringify([map.members, [...leftOut]]);
  const plans = planEach(map.tables, circumstances, (table) => planTable(map, table, leftOut));
  const splits = plans.flatMap(({ splits }) => splits);
  const moves = plans.flatMap(({ moves }) => moves);
  const hasWork = (id: PeerId): boolean => plans.some(({ holders }) => holders.has(id));
  const admitted = map.members
    .filter(({ id, state }) => state === "joining" && !leftOut.has(id) && !hasWork(id))
    .map(({ id }) => id);
  const inTransit = new Set(map.members.filter(({ state }) => state !== "active").map(({ id }) => id));
  const isNeeded = ({ from, to }: Move): boolean =>
    from.length !== to.length ||
    [...from, ...to].some((id) => inTransit.has(id) && from.includes(id) !== to.includes(id));
  return { epoch: map.epoch, splits, moves, admitted, needed: admitted.length > 0 || moves.some(isNeeded) };
}

export function isEmptyPlan({ splits, moves, admitted }: Plan): boolean {
  return splits.length + moves.length + admitted.length === 0;
}

/** Makes the plan's splits and begins its moves, in one epoch. */
export function beginPlan(map: ClusterMap, planned: Plan): ClusterMap | undefined {
  if (planned.epoch !== map.epoch) {
    throw invalid(
      `The plan was made for epoch ${planned.epoch}, and the cluster is at ${map.epoch}: run "ringlet rebalance plan" again`,
    );
  }
  if (isEmptyPlan(planned)) return undefined;
  const split = withHot(withSplits(map.tables, planned.splits, map.epoch + 1), planned.hot ?? [], true);
  return nextMap(map, {
    members: map.members.map((member) => (planned.admitted.includes(member.id) ? activated(member) : member)),
    tables: withMoves(map, split, planned.moves),
  });
}

/** Whether no move, join, departure or clean-up is under way or due. */
export function isSettled(map: ClusterMap): boolean {
  return (
    map.members.every(({ state }) => state === "active") &&
    rangesOf(map).every(({ next, former }) => !next && former.length === 0) &&
    isEmptyPlan(plan(map))
  );
}

/** Each member's fraction of all replicas, with every table counted as equally large. */
export const shares: (map: ClusterMap) => ReadonlyMap<PeerId, number> = memoized((map) => {
  const held = new Map(map.members.map(({ id }) => [id, 0]));
  let total = 0;
  for (const table of map.tables) {
    const weightOf = scaleOf(table);
    for (const range of table.ring) {
      const weight = weightOf(range);
      for (const id of range.replicas) held.set(id, (held.get(id) ?? 0) + weight);
      total += weight * range.replicas.length;
    }
  }
  return new Map([...held].map(([id, weight]) => [id, weight / total]));
});

/** The fullest peer's part of the rings, over its part of the weight. Perfect balance is 1. */
export function imbalance(map: ClusterMap): number {
  const held = shares(map);
  const members = map.members.filter((member) => isStaying(member) || held.get(member.id));
  const total = members.reduce((sum, { weight }) => sum + weight, 0);
  return Math.max(...members.map(({ id, weight }) => ((held.get(id) ?? 0) * total) / weight));
}

/** The ring of a new table. It holds nothing yet, so it starts out balanced with no move. */
export function firstRing(id: number, options: TableOptions, holders: readonly Member[]): Range[] {
  const equalParts = options.partitioning === "fixed" ? options.ranges : 1;
  const cuts = [
    ...Array.from({ length: equalParts }, (_, at) => positionAtHash(id, Math.floor((at * HASH_SPACE) / equalParts))),
    ...(options.splitAt ?? []).map((key) => startOfKey({ id, name: "", options }, key)),
  ].sort();
  const blank = { generation: id, replicas: [], former: [], mark: 0 };
  const ring = cuts.map((start, at) => ({ start, end: cuts[at + 1] ?? tableSpan(id).end, ...blank }));
  const layout = arrange({ ring, options }, holders, NOBODY);
  const placements = placementsOf(layout, options, NOBODY);
  spreadFirstPlaces(layout, placements);
  return placements.map(({ piece: { start, end }, list }) => ({ start, end, ...blank, replicas: list }));
}

function planTable(map: ClusterMap, { ring, options }: Table, leftOut: ReadonlySet<PeerId>): TablePlan {
  const layout = arrange({ ring, options }, map.members.filter(isStaying), leftOut);
  const leavers = new Set(map.members.filter(({ state }) => state === "leaving").map(({ id }) => id));
  const all = placementsOf(layout, options, leavers);
  const waiting = new Set(
    all.filter(({ piece, list }) => !canBegin(piece.range, list)).map(({ piece }) => piece.range),
  );
  // Reordering around moves that have yet to begin could be undone by the next plan, and so on for ever.
  if (waiting.size === 0) spreadFirstPlaces(layout, all);
  const ready = all.filter(({ piece }) => !waiting.has(piece.range));
  return {
    splits: ready.filter(({ piece }) => piece.start !== piece.range.start).map(({ piece }) => piece.start),
    moves: ready
      .filter(({ piece, list }) => !sameItems(list, piece.range.replicas))
      .map(({ piece: { start, end, range }, list }) => ({ start, end, from: range.replicas, to: list })),
    holders: new Set(all.flatMap(({ list }) => list)),
  };
}

/** The layout's lists in ring order. */
function placementsOf(layout: Layout, options: TableOptions, leavers: ReadonlySet<PeerId>): Placement[] {
  return layout.pieces
    .toSorted((a, b) => (a.start < b.start ? -1 : 1))
    .map((piece) => {
      const old = listOf(piece.range);
      // A leaver keeps a copy that nobody can take over, or its leaving would cost the range a replica.
      const peers = [...piece.holders.map(({ id }) => id), ...old.filter((id) => leavers.has(id))];
      // Load balancing chose a hot range's first replica. With no weight, `spreadFirstPlaces` does not undo that.
      const weight = piece.range.hot ? 0 : piece.weight;
      return { piece, weight, list: inOrderOf(old, peers.slice(0, options.replicas)) };
    });
}

/** Those who stay keep their places, so a range's owner changes only when it must. */
function inOrderOf(old: readonly PeerId[], peers: readonly PeerId[]): readonly PeerId[] {
  if (samePeers(old, peers)) return old;
  const newcomers = peers.filter((id) => !old.includes(id));
  const placed = old.map((id) => (peers.includes(id) ? id : newcomers.shift())).filter((id) => id !== undefined);
  return [...placed, ...newcomers];
}
