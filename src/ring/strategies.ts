// A partitioning strategy is a policy for when to split. All three share the lists' rules and the moves.
import type { Member, PeerId, Range, TableOptions } from "./cluster-map.js";
import { fullness, Layout, lowest } from "./layout.js";
import { FLOOR, levelBySplitting, levelWhole } from "./levelling.js";
import { mendLists } from "./vacancies.js";

const DYNAMIC_RANGES_PER_PEER = 4;
/** Coarse steps keep the ring small. Finer ones are tried only when those would copy too much. */
const OVERSHOOTS = [0.019, 0.008, 0.002];
const TOLERATED_COPYING = 1.03;

/** The most that a range of a dynamic table may weigh, so that there are always enough to deal out. */
export function heaviestRange({ ranges }: TableOptions, peers: number): number {
  return 2 ** -Math.ceil(Math.log2(Math.max(ranges, peers > 1 ? peers * DYNAMIC_RANGES_PER_PEER : 1)));
}

/** The balanced layout nearest to this ring. */
export function arrange(
  ring: readonly Range[],
  options: TableOptions,
  members: readonly Member[],
  leftOut: ReadonlySet<PeerId>,
): Layout {
  const draft = (): Layout => new Layout(ring, options.replicas, members, leftOut);
  if (options.partitioning === "dynamic") return arrangeDynamic(draft, options);
  const layout = draft();
  if (options.partitioning === "per-peer") splitHeaviest(layout, options.ranges * layout.hosts.length);
  mendLists(layout);
  levelWhole(layout);
  return layout;
}

function arrangeDynamic(draft: () => Layout, options: TableOptions): Layout {
  const tried: Layout[] = [];
  for (const overshoot of OVERSHOOTS) {
    const layout = draft();
    const heaviest = heaviestRange(options, layout.hosts.length);
    for (const piece of layout.pieces) while (piece.weight > heaviest && layout.cut(piece, piece.weight / 2));
    const wanted = layout.hosts.reduce((sum, host) => sum + (fullness(host) < FLOOR ? host.target - host.load : 0), 0);
    mendLists(layout);
    const unavoidable = layout.copied || wanted;
    levelBySplitting(layout, overshoot);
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
