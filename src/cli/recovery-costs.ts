import type { Recovery } from "../protocol/rebalance-reports.js";
import { DECISIONS_TABLE } from "../ring/cluster-map.js";

/**
 * A transaction ties tables together, so a loss in one can show in another that is listed as losing nothing.
 * `strongTables` are the user's.
 */
export function costToTransactions({ losses, damaged = [] }: Recovery, strongTables: readonly string[]): string[] {
  const hurt = [...losses, ...damaged.flatMap(({ tables }) => tables)].map(({ table }) => table);
  const lines: string[] = [];
  if (hurt.some((table) => strongTables.includes(table))) {
    lines.push("  Any transaction that loses a write in this way keeps its other writes, and so is HALF APPLIED.");
  }
  if (hurt.includes(DECISIONS_TABLE)) {
    lines.push(
      `  "${DECISIONS_TABLE}" holds the outcomes of transactions. One that was committing may be lost or HALF APPLIED in any`,
      "  strong table, even if it was acknowledged, and a repeat under its idempotency key may run again.",
    );
  }
  return lines;
}
