// A partitioning strategy is a policy for when to split. All three share the lists' rules and the moves.

import { balanceBySplitting, balanceWhole, FLOOR } from "./balancing.js";
import type { Member, PeerId, TableOptions } from "./cluster-map.js";
import { fullness, Layout, lowest } from "./layout.js";
import { anchorsOf, isMeasured, type Ring } from "./range-weight.js";
import { mendLists } from "./vacancies.js";

const DYNAMIC_RANGES_PER_PEER = 4;
/** Coarse steps keep the ring small. Finer steps, and then finer ranges, are tried only when those would copy too much. */
const ATTEMPTS = [
  { overshoot: 0.019, fineness: 1 },
  { overshoot: 0.008, fineness: 1 },
  { overshoot: 0.002, fineness: 1 },
  { overshoot: 0.019, fineness: 2 },
  { overshoot: 0.008, fineness: 4 },
];
const TOLERATED_COPYING = 1.03;
/** Sizes drift, and a narrow band would keep a growing table moving. */
const MEASURED_SLACK = 0.03;

/** The most that a range of a dynamic table may weigh, so that there are always enough to deal out. */
export function heaviestRange({ ranges }: TableOptions, peers: number): number {
  return 2 ** -Math.ceil(Math.log2(Math.max(ranges, peers > 1 ? peers * DYNAMIC_RANGES_PER_PEER : 1)));
}

/** The balanced layout nearest to this ring. */
export function arrange(table: Ring, members: readonly Member[], leftOut: ReadonlySet<PeerId>): Layout {
  const layout = balance(table, () => new Layout(table, members, leftOut));
  gatherWeightless(layout, table);
  return layout;
}

function balance(table: Ring, draft: () => Layout): Layout {
  const { options } = table;
  // Only a replica knows where a measured range divides, so those are dealt whole.
  const measured = isMeasured(table);
  if (options.partitioning === "dynamic" && !measured) return arrangeDynamic(draft, options);
  const layout = draft();
  if (options.partitioning === "per-peer") splitHeaviest(layout, options.ranges * layout.holders.length);
  mendLists(layout);
  balanceWhole(layout, measured ? MEASURED_SLACK : 0);
  return layout;
}

/**
 * Only neighbours with the same replicas can merge, so a weightless range moves to those of the range before it.
 * Otherwise every past hot spot would leave its tokens in the ring for good.
 */
function gatherWeightless(layout: Layout, table: Ring): void {
  if (layout.pieces.every(({ weight }) => weight > 0)) return;
  const anchors = anchorsOf(table);
  const pieces = layout.pieces.toSorted((a, b) => (a.start < b.start ? -1 : 1));
  for (const [at, piece] of pieces.entries()) {
    const left = pieces[at - 1];
    if (!left || piece.weight > 0 || anchors.has(piece.start) || piece.range.hot || left.range.hot) continue;
    if (left.holders.length < layout.length || left.holders.some(({ pinned }) => pinned)) continue;
    for (const holder of piece.holders) layout.drop(piece, holder);
    for (const holder of left.holders) layout.add(piece, holder);
  }
}

function arrangeDynamic(draft: () => Layout, options: TableOptions): Layout {
  const tried: Layout[] = [];
  for (const { overshoot, fineness } of ATTEMPTS) {
    const layout = draft();
    const heaviest = heaviestRange(options, layout.holders.length) / fineness;
    for (const piece of layout.pieces) while (piece.weight > heaviest && layout.cut(piece, piece.weight / 2));
    const wanted = layout.holders.reduce(
      (sum, holder) => sum + (fullness(holder) < FLOOR ? holder.target - holder.load : 0),
      0,
    );
    mendLists(layout);
    const unavoidable = layout.copied || wanted;
    balanceBySplitting(layout, overshoot);
    if (layout.copied <= unavoidable * TOLERATED_COPYING) return layout;
    tried.push(layout);
  }
  const least = Math.min(...tried.map(({ copied }) => copied));
  return tried.find(({ copied }) => copied <= least * 1.01) as Layout;
}

function splitHeaviest(layout: Layout, count: number): void {
  while (layout.pieces.length < count) {
    const piece = lowest(layout.pieces, ({ weight }) => -weight);
    if (!piece || !layout.cut(piece, piece.weight / 2)) return;
  }
}
