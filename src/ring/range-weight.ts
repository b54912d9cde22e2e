// How much of its table a range holds: by its hashes, or where they do not tell, by the sizes recorded in the map.
import type { Range, Table } from "./cluster-map.js";
import { startOfKey } from "./keys.js";
import { HASH_SPACE, hashOf, type Position, positionAtHash, type Span, tableIdOf } from "./position.js";

export type Ring = Pick<Table, "ring" | "options">;

/** A measured table is not split for balance below this part of its `splitSize`: 1 MiB by default. */
const GRAIN = 1 / 256;

/** Whether the table is balanced by recorded sizes: it is ordered, or a few keys hold much of it. */
export function isMeasured({ ring, options }: Ring): boolean {
  return options.ordered || ring.some(({ bytes }) => bytes !== undefined);
}

export function grainOf({ options }: Ring): number {
  return (options.splitSize ?? 0) * GRAIN;
}

/** The boundaries that never go: the table's start, and its `splitAt` keys. */
export function anchorsOf({ ring, options }: Ring): Set<Position> {
  const { start } = ring[0] as Range;
  const table = { id: tableIdOf(start), name: "", options };
  return new Set([start, ...(options.splitAt ?? []).map((key) => startOfKey(table, key))]);
}

/** Gives each range's fraction of the table. */
export function scaleOf(table: Ring): (range: Range) => number {
  if (!isMeasured(table)) return weigh;
  const anchors = anchorsOf(table);
  const negligible = grainOf(table) / 4;
  // Data is expected in `splitAt` ranges, so they get a small weight and spread out while still empty. Any other nearly
  // empty range weighs nothing, and is merged away.
  const sizeOf = ({ start, bytes = 0 }: Range): number =>
    bytes > negligible ? bytes : anchors.has(start) ? negligible : 0;
  const total = table.ring.reduce((sum, range) => sum + sizeOf(range), 0);
  return (range) => sizeOf(range) / total;
}

/** The fraction of its table's hashes that a span holds. A span that lies inside one hash weighs nothing. */
export function weigh({ start, end }: Span): number {
  return tableIdOf(end) - tableIdOf(start) + (hashOf(end) - hashOf(start)) / HASH_SPACE;
}

/** Where to cut so that the first part has this weight, or as near as leaves some weight on both sides. */
export function cutAt(span: Span, weight: number): Position | undefined {
  const hashes = weigh(span) * HASH_SPACE;
  if (hashes < 2) return undefined;
  const offset = Math.max(1, Math.min(hashes - 1, Math.round(weight * HASH_SPACE)));
  return positionAtHash(tableIdOf(span.start), hashOf(span.start) + offset);
}
