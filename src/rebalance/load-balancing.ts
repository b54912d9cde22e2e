// The splits and moves that take load off overloaded peers. Pure.
import type { ClusterMap, PeerId } from "../ring/cluster-map.js";
import { type Holder, lowest } from "../ring/layout.js";
import type { Plan } from "../ring/planner.js";
import { isEmpty, type Span } from "../ring/position.js";
import { isMeasured, weigh } from "../ring/range-weight.js";
import { MAX_SPLIT_RANGES } from "../ring/resizing.js";
import {
  costAt,
  type Heat,
  heatOf,
  IDLE_RATE,
  isDense,
  isOverloaded,
  isWorthMoving,
  type PeerHeat,
  type RangeHeat,
  type TableHeat,
} from "./heat.js";
import type { Hit } from "./load-sample.js";
import { Profile, type SampledInterval } from "./sampled-intervals.js";

/** Load balancing goes on well below the point at which it begins, so that it does not soon begin again. */
const TARGET_STRAIN = 1.04;
/** The least worth a move, as a part of a peer's fair load. */
const LEAST_STEP = 0.05;
/** A step of the whole gap between two peers would only swap their places, and the next would swap them back. */
const MOST_OF_GAP = 0.75;
/** Between steps that are about as good, the one with fewer cuts wins. */
const CUT_PENALTY = 0.02;
const MAX_STEPS = 24;
/** So that its mark does not flap, a hot range keeps it at a lower density than earned it, and at half the rate. */
const STILL_DENSE = 1.25;

/** A range, or a part that this plan cuts from it. */
interface Part extends Span, SampledInterval {
  readonly table: TableHeat;
  readonly source: RangeHeat;
  readonly profile: Profile;
  readonly list: readonly PeerId[];
}

interface Step {
  readonly from: Part;
  readonly moved: Part;
  readonly gain: number;
}

/** For a map at rest. Undefined when no peer is overloaded, or nothing would help. */
export function planLoadBalancing(map: ClusterMap, hits: readonly Hit[]): Plan | undefined {
  const heat = heatOf(map, hits);
  const givers = new Map([...heat.peers].filter(([, peer]) => isOverloaded(peer)));
  if (givers.size === 0) return undefined;
  let parts = heat.tables.flatMap((table) => table.ranges.map((source) => partOf(table, source)));
  for (let steps = 0; steps < MAX_STEPS; ) {
    const [giver] = lowest(givers, ([, peer]) => (strain(peer) > TARGET_STRAIN ? -strain(peer) : Infinity)) ?? [];
    if (giver === undefined) break;
    const step = lowest(
      parts.flatMap((part) => (part.list.includes(giver) ? (bestStep(heat, part, giver) ?? []) : [])),
      ({ gain }) => -gain,
    );
    if (step) {
      parts = parts.flatMap((part) => (part === step.from ? taken(heat, step) : part));
      steps++;
    } else givers.delete(giver);
  }
  const moved = parts.filter(({ list, source }) => list !== source.range.replicas);
  if (moved.length === 0) return undefined;
  // The planner must not move the other hot spots either, when it evens out the data afterwards.
  const staying = parts.filter(
    (part) => isWorthMoving(part.table, part.source) && part.profile.rateOf(part) >= leastStep(heat),
  );
  return {
    epoch: map.epoch,
    splits: parts.filter(({ start, source }) => start !== source.range.start).map(({ start }) => start),
    moves: moved.map(({ start, end, source, list }) => ({ start, end, from: source.range.replicas, to: list })),
    hot: [...moved, ...staying].map(({ start }) => start),
    admitted: [],
    needed: false,
  };
}

/** The ranges that stay marked hot. The planner leaves those alone, so ordinary traffic must not keep a mark alive. */
export function warmRanges(map: ClusterMap, hits: readonly Hit[]): Span[] {
  const heat = heatOf(map, hits);
  return heat.tables.flatMap((table) =>
    table.ranges
      .filter((range) => range.rate >= leastStep(heat) / 2 && isWorthMoving(table, range, STILL_DENSE))
      .map(({ range }) => range),
  );
}

function leastStep({ rate, peers }: Heat): number {
  return LEAST_STEP * Math.max(IDLE_RATE, rate / peers.size);
}

function strain({ load, fair }: PeerHeat): number {
  return load / fair;
}

function partOf(table: TableHeat, source: RangeHeat): Part {
  const { start, end, replicas } = source.range;
  const profile = new Profile(source.hits, table.table.options.ordered);
  return { start, end, ...profile.whole, table, source, profile, list: replicas };
}

/** The interval of this part that best evens out the giver and the idlest peer that may take its place. */
function bestStep(heat: Heat, part: Part, giverId: PeerId): Step | undefined {
  const { table, profile } = part;
  const handing = handOver(heat, part, giverId);
  if (!handing) return undefined;
  const { list, taker, cost } = handing;
  const giver = heat.peers.get(giverId) as PeerHeat;
  const gap = (2 * (strain(giver) - strain(taker))) / (1 / giver.fair + 1 / taker.fair) / cost;
  // Filling the taker past its fair part would only have it pass the load on.
  const ideal = Math.min(giver.load - giver.fair, taker.fair - taker.load) / cost;
  const least = leastStep(heat);
  const maySplit = table.table.options.partitioning === "dynamic" && table.table.ring.length < MAX_SPLIT_RANGES;
  const byHashes = maySplit && !isMeasured(table.table);
  if (!byHashes && !isWorthMoving(table, part.source)) return undefined;
  let best: Step | undefined;
  for (const interval of maySplit ? profile.intervalsNear(ideal, part) : [{ from: part.from, to: part.to }]) {
    const rate = profile.rateOf(interval);
    if (rate < least || rate > MOST_OF_GAP * gap) continue;
    const cuts = Number(interval.from > part.from) + Number(interval.to < part.to);
    const gain = Math.min(rate, ideal ** 2 / rate) * cost * (1 - CUT_PENALTY * cuts);
    if (gain <= (best?.gain ?? 0) || !(maySplit ? profile.willLast(interval) : profile.isSteady(interval))) continue;
    const span = maySplit ? profile.spanOf(interval, part) : part;
    if (byHashes && !isDense(table, rate, weigh(span))) continue;
    best = { from: part, moved: { ...part, ...span, ...interval, list }, gain };
  }
  return best;
}

/** The part's list with the giver's place taken, and what each request then shifts from the one to the other. */
function handOver(
  heat: Heat,
  { table: { table, layout }, source, list }: Part,
  giver: PeerId,
): { list: PeerId[]; taker: PeerHeat; cost: number } | undefined {
  const piece = { ...source.piece, holders: layout.holders.filter(({ id }) => list.includes(id)) };
  const leaving = piece.holders.find(({ id }) => id === giver);
  const costFor = (id: PeerId): number => (list.includes(id) ? costAt(table, list.indexOf(id)) : 0);
  const mayTake = (holder: Holder): boolean =>
    list.includes(holder.id)
      ? costFor(holder.id) < costFor(giver)
      : layout.accepts(piece, holder, leaving) && !source.range.former.includes(holder.id);
  const heatAt = ({ id }: Holder): PeerHeat => heat.peers.get(id) as PeerHeat;
  const holder = lowest(layout.holders.filter(mayTake), (candidate) => strain(heatAt(candidate)));
  if (!holder || strain(heatAt(holder)) >= 1) return undefined;
  return {
    list: list.map((id) => (id === giver ? holder.id : id === holder.id ? giver : id)),
    taker: heatAt(holder),
    cost: costFor(giver) - costFor(holder.id),
  };
}

/** Shifts the load, and gives the parts that take the old one's place. */
function taken({ peers }: Heat, { from, moved }: Step): Part[] {
  const rate = moved.profile.rateOf(moved);
  const count = ({ list, table }: Part, sign: number): void => {
    for (const [place, id] of list.entries())
      (peers.get(id) as PeerHeat).load += sign * rate * costAt(table.table, place);
  };
  count(from, -1);
  count(moved, 1);
  const [below, above] = [
    { ...from, end: moved.start, to: moved.from },
    { ...from, start: moved.end, from: moved.to },
  ];
  return [below, moved, above].filter((part) => !isEmpty(part));
}
