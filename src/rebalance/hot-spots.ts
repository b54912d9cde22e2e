// Tells a hot item, a hot tenant and a hot range apart, and names the remedy for each. Pure.

import type { HotReport, HotSpot } from "../protocol/hot-report.js";
import { type ClusterMap, memberById, type PeerId, rangeAt, type Table } from "../ring/cluster-map.js";
import { type KeyParts, keyAtBoundary } from "../ring/keys.js";
import { HASH_SPACE, hashOf, type Position, tableIdOf } from "../ring/position.js";
import {
  groupBy,
  heatOf,
  IDLE_RATE,
  inOrder,
  isDense,
  isOverloaded,
  type PeerHeat,
  rateOf,
  type TableHeat,
} from "./heat.js";
import type { Hit, LoadSample } from "./load-sample.js";

const MAX_RANGES = 10;
const MAX_KEYS = 3;
const MAX_SPOTS = 20;
/** Requests are appends when this part of the later ones lie above nearly all the earlier ones. */
const APPENDING = 0.9;

interface Suspect {
  readonly kind: HotSpot["kind"];
  readonly table: Table;
  readonly hits: readonly Hit[];
}

export function reportHot(map: ClusterMap, { hits, seconds, isComplete }: LoadSample): HotReport {
  const heat = heatOf(map, hits);
  const addressOf = (id: PeerId): string => memberById(map, id)?.address ?? id;
  const isStrained = (id: PeerId): boolean => heat.peers.has(id) && isOverloaded(heat.peers.get(id) as PeerHeat);
  // Half of what one peer would take if all were even.
  const least = Math.max(IDLE_RATE, heat.rate / heat.peers.size) / 2;
  const spots = heat.tables
    .flatMap((table) => suspectsIn(table, least, isStrained))
    .map((suspect): HotSpot => {
      const { kind, table, hits: own } = suspect;
      const holders = [...new Set(own.flatMap(({ position }) => rangeAt(table, position).replicas))];
      return {
        kind,
        table: table.name,
        ...placeOf(table, middleOf(own)),
        rate: rateOf(own),
        replicas: holders.map(addressOf),
        ...remedyFor(map, suspect, holders.some(isStrained)),
      };
    });
  const ranges = heat.tables.flatMap(({ table, ranges: all }) => all.map((range) => ({ table, ...range })));
  return {
    seconds,
    rate: heat.rate,
    complete: isComplete,
    peers: [...heat.peers].map(([id, { load, fair }]) => ({
      id,
      address: addressOf(id),
      rate: load,
      fairRate: fair,
      overloaded: isStrained(id),
    })),
    ranges: busiest(ranges, MAX_RANGES).map(({ table, range, hits: own, rate }) => ({
      table: table.name,
      from: edgeOf(table, range.start),
      to: edgeOf(table, range.end),
      replicas: range.replicas.map(addressOf),
      rate,
      keys: busiest(
        [...byKey(table, own)].flatMap(([key, some]) => (key === undefined ? [] : { key, rate: rateOf(some) })),
        MAX_KEYS,
      ),
    })),
    spots: busiest(spots, MAX_SPOTS),
  };
}

/** The narrowest explanation wins: a tenant is hot only without its hot items, and a range without either. */
function suspectsIn(heat: TableHeat, least: number, isStrained: (id: PeerId) => boolean): Suspect[] {
  const { table, ranges } = heat;
  const suspects: Suspect[] = [];
  const explained = new Set<Hit>();
  const unexplained = (hits: readonly Hit[]): Hit[] => hits.filter((hit) => !explained.has(hit));
  const accuse = (kind: Suspect["kind"], hits: readonly Hit[]): void => {
    if (rateOf(hits) < least) return;
    suspects.push({ kind, table, hits });
    for (const hit of hits) explained.add(hit);
  };
  const all = ranges.flatMap(({ hits }) => hits);
  for (const [position, hits] of groupBy(all, (hit) => hit.position)) {
    const { key, sort } = placeOf(table, position);
    // A listing counts at the position where it starts, which may be no item's.
    if (table.options.sort ? sort !== undefined : key !== undefined) accuse("item", hits);
  }
  for (const [key, hits] of byKey(table, unexplained(all))) if (key !== undefined) accuse("tenant", hits);
  for (const { range, piece, hits } of ranges) {
    const rest = unexplained(hits);
    const isLopsided = table.options.ordered && range.replicas.some(isStrained);
    if (isLopsided || isDense(heat, rateOf(rest), piece.weight)) accuse("range", rest);
  }
  return suspects;
}

function remedyFor(map: ClusterMap, suspect: Suspect, isStrained: boolean): Pick<HotSpot, "remedy" | "advice"> {
  const { kind, table, hits } = suspect;
  const { ordered, spread, strong, replicas, partitioning } = table.options;
  if (kind === "item") {
    const reads = strong ? "Its reads share rounds at its owner" : "Its reads rotate over its replicas";
    const advice = `${reads}. No ring divides one item's writes: if they are the load, write to several keys and combine them when you read.`;
    return { remedy: "change-keys", advice };
  }
  if (map.members.length <= replicas) {
    const advice = "Every peer holds all of this table, so there is nowhere to move a part of it. Add peers.";
    return { remedy: "add-peers", advice };
  }
  if (!isStrained) return { remedy: "none", advice: "None of its peers is overloaded, so it needs nothing now." };
  if (isAppending(hits)) {
    const cause = "Its requests keep moving to new keys at the end, so a split would not divide them.";
    if (kind === "tenant" && !ordered && spread === 1) {
      const advice = `${cause} Copy it to a table made with --spread ${Math.min(64, map.members.length)}.`;
      return { remedy: "spread", advice };
    }
    const cure = "Use a hashed table, with --spread if one key takes the appends.";
    if (ordered) return { remedy: "change-keys", advice: `${cause} ${cure}` };
  }
  if (partitioning !== "dynamic") {
    const advice = `A table with ${partitioning} partitioning moves only whole ranges. Copy it to a dynamic table, which splits.`;
    return { remedy: "change-keys", advice };
  }
  if (hits.every(({ position }) => position === hits[0]?.position)) {
    const advice =
      "These listings all start at one place, so no split divides them. Cache the result, or ask for parts.";
    return { remedy: "change-keys", advice };
  }
  const what = `Split it where its requests divide${kind === "tenant" ? ", inside the tenant," : ""} and move the parts apart.`;
  const { mode, paused } = map.rebalance;
  const when =
    mode === "auto" && !paused ? "This happens by itself if the load lasts." : 'See "ringlet rebalance plan".';
  return { remedy: "split", advice: `${what} ${when}` };
}

function isAppending(hits: readonly Hit[]): boolean {
  const early = inOrder(hits.filter(({ isLate }) => !isLate));
  const late = hits.filter(({ isLate }) => isLate);
  const top = early[Math.floor(early.length * APPENDING)]?.position;
  return top !== undefined && rateOf(late.filter(({ position }) => position > top)) > APPENDING * rateOf(late);
}

function middleOf(hits: readonly Hit[]): Position {
  let left = rateOf(hits) / 2;
  for (const { position, rate } of inOrder(hits)) {
    left -= rate;
    if (left < 0) return position;
  }
  return "";
}

function byKey(table: Table, hits: readonly Hit[]): Map<string | undefined, Hit[]> {
  return groupBy(hits, ({ position }) => placeOf(table, position).key);
}

/** An index's entries have no keys that a user would know. */
function placeOf(table: Table, position: Position): Partial<KeyParts> {
  return (table.indexOf === undefined && keyAtBoundary(table, position)) || {};
}

function edgeOf(table: Table, edge: Position): HotReport["ranges"][number]["from"] {
  return tableIdOf(edge) === table.id ? { hash: hashOf(edge), ...placeOf(table, edge) } : { hash: HASH_SPACE };
}

function busiest<Item extends { readonly rate: number }>(items: readonly Item[], most: number): Item[] {
  return items.toSorted((a, b) => b.rate - a.rate).slice(0, most);
}
