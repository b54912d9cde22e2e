// How far the moves under way have got.
import { sum } from "../base/sum.js";
import type { RebalanceProgress } from "../protocol/rebalance-reports.js";
import { type ClusterMap, newcomersOf, type Range, type Table } from "../ring/cluster-map.js";
import { type Span, tableSpan } from "../ring/position.js";
import { scaleOf } from "../ring/range-weight.js";
import { type Survey, sizeAt } from "./survey.js";

/** Progress is polled, and asking about every range of a large map would slow the moves that it reports on. */
export const MAX_SURVEYED_RANGES = 512;

const movingIn = ({ ring }: Table): Range[] => ring.filter(({ next }) => next);

/** The largest tables are surveyed range by range. In the others, a range is taken to hold its share of the table. */
export async function surveyMoves(
  map: ClusterMap,
  survey: (spans: readonly Span[]) => Promise<Survey>,
): Promise<{ found: Survey; peers: RebalanceProgress["peers"] }> {
  const tables = map.tables
    .map((table) => ({ table, moving: movingIn(table), bytes: 0 }))
    .filter(({ moving }) => moving.length > 0);
  if (sum(tables.map(({ moving }) => moving.length)) > MAX_SURVEYED_RANGES) {
    const totals = [...(await survey(tables.map(({ table }) => tableSpan(table.id)))).values()];
    for (const [at, entry] of tables.entries()) {
      entry.bytes = sum(totals.map(({ sizes }) => sizes[at]?.bytes ?? 0)) / entry.table.options.replicas;
    }
    tables.sort((a, b) => b.bytes - a.bytes);
  }
  const surveyed: Range[] = [];
  while (surveyed.length < MAX_SURVEYED_RANGES && tables.length > 0) surveyed.push(...(tables.shift()?.moving ?? []));
  const found = await survey(surveyed);

  const arriving = new Map(map.members.map(({ id }) => [id, { ranges: 0, bytes: 0 }]));
  const count = (range: Range, leftFor: (id: string) => number): void => {
    for (const id of newcomersOf(range)) {
      const left = arriving.get(id) as { ranges: number; bytes: number };
      left.ranges++;
      left.bytes += Math.max(0, leftFor(id));
    }
  };
  for (const [at, range] of surveyed.entries()) {
    count(range, (id) => sizeAt(found, at, range.replicas).bytes - sizeAt(found, at, [id]).bytes);
  }
  for (const { table, moving, bytes } of tables) {
    const shareOf = scaleOf(table);
    for (const range of moving) count(range, () => Math.round(bytes * shareOf(range)));
  }
  const peers = map.members.map(({ id, address, state }) => {
    const { ranges = 0, bytes = 0 } = arriving.get(id) ?? {};
    const report = found.get(id)?.report;
    const doneBytes = surveyed.length > 0 ? (report?.copiedBytes ?? 0) : 0;
    return { id, address, state, ranges, totalBytes: doneBytes + bytes, doneBytes, report };
  });
  return { found, peers };
}
