// The benefit and cost of a plan, from what a survey found.

import { JOBS } from "../base/spare-time.js";
import type { RebalancePlan } from "../protocol/rebalance-reports.js";
import { type ClusterMap, type PeerId, type Range, rangesOf } from "../ring/cluster-map.js";
import { listOf } from "../ring/layout.js";
import { beginPlan, imbalance, isEmptyPlan, type Plan } from "../ring/planner.js";
import { cutOver, withSplits } from "../ring/range-edits.js";
import { scaleOf } from "../ring/range-weight.js";
import { groupByRange, rateOf } from "./heat.js";
import type { Hit } from "./load-sample.js";
import { type Size, type Survey, sizeAt } from "./survey.js";

/** What one peer is taken to copy in a second when nothing holds it back: so many small items, or so many bytes. */
const ITEMS_PER_SECOND = 100_000;
const BYTES_PER_SECOND = 100 * 2 ** 20;

interface Piece extends Size {
  readonly weight: number;
  readonly rate: number;
  readonly now: readonly PeerId[];
  /** Once the moves under way are done, and once the plan is too. */
  readonly soon: readonly PeerId[];
  readonly after: readonly PeerId[];
}

/** The map's ranges as the plan would cut them. `estimatePlan` needs a survey of these. */
export function piecesOf(map: ClusterMap, planned: Plan): Range[] {
  return withSplits(map.tables, planned.splits, map.epoch).flatMap(({ ring }) => ring);
}

export function estimatePlan(
  map: ClusterMap,
  planned: Plan,
  found: Survey,
  hits: readonly Hit[],
): Omit<RebalancePlan, "waitsFor"> {
  const begun = beginPlan(map, planned) ?? map;
  const ranges = rangesOf(begun);
  const weights = begun.tables.flatMap((table) => table.ring.map(scaleOf(table)));
  const byRange = groupByRange(begun, hits);
  const pieces: Piece[] = piecesOf(map, planned).map((range, at) => ({
    ...sizeAt(found, at, range.replicas),
    weight: weights[at] as number,
    rate: rateOf(byRange.get(ranges[at]) ?? []),
    now: range.replicas,
    soon: listOf(range),
    after: listOf(ranges[at] as Range),
  }));
  const gainedBy = (id: PeerId): Piece[] =>
    pieces.filter(({ soon, after }) => after.includes(id) && !soon.includes(id));
  const lostBy = (id: PeerId): Piece[] => pieces.filter(({ soon, after }) => soon.includes(id) && !after.includes(id));
  const gains = map.members.map(({ id }) => gainedBy(id));
  const isBusy = [...found.values()].some((findings) => findings.isBusy);
  return {
    epoch: map.epoch,
    due: !isEmptyPlan(planned),
    needed: planned.needed,
    relieves: planned.hot !== undefined,
    moving: rangesOf(map).filter(({ next }) => next).length,
    ranges: new Set(map.members.flatMap(({ id }) => [...gainedBy(id), ...lostBy(id)])).size,
    splits: planned.splits.length,
    bytes: total(gains.flat(), "bytes"),
    items: total(gains.flat(), "count"),
    expectedMs: Math.max(...gains.map((gained) => copyingMs(gained, map.rebalance.limit, isBusy))),
    imbalance: { now: imbalance(map), after: imbalance(cutOver(begun, rangesOf(begun)) ?? begun) },
    peers: map.members.map(({ id, address, state }) => ({
      id,
      address,
      state,
      data: shareOf(id, pieces, total(pieces, "bytes") > 0 ? "bytes" : "weight"),
      load: total(pieces, "rate") > 0 ? shareOf(id, pieces, "rate") : undefined,
      gainsBytes: total(gainedBy(id), "bytes"),
      losesBytes: total(lostBy(id), "bytes"),
    })),
  };
}

function copyingMs(gained: readonly Piece[], limit: number, isBusy: boolean): number {
  const bytes = total(gained, "bytes");
  const working = total(gained, "count") / ITEMS_PER_SECOND + bytes / BYTES_PER_SECOND;
  return 1000 * Math.max(isBusy ? working / JOBS.move.share : working, limit > 0 ? bytes / limit : 0);
}

function shareOf(id: PeerId, pieces: Piece[], of: "bytes" | "weight" | "rate"): { now: number; after: number } {
  const share = (when: "now" | "after"): number => {
    const held = pieces.filter((piece) => piece[when].includes(id));
    return total(held, of) / pieces.reduce((sum, piece) => sum + piece[of] * piece[when].length, 0);
  };
  return { now: share("now"), after: share("after") };
}

function total<Field extends string>(items: readonly Record<Field, number>[], field: Field): number {
  return items.reduce((sum, item) => sum + item[field], 0);
}
