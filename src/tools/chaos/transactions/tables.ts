// What the transactions of the workload work on.

import type { Database } from "../../../client/database.js";
import type { ChangesRequest } from "../../../ring/change-options.js";
import type { TableRequest } from "../../../ring/table-request.js";

/** Integers: the accounts, the groups and the pair. */
export const LEDGER = "ledger";
/** Lists, by their generation and their number. The first has a local index. */
export const JOURNALS = ["journal", "annex"] as const;
/** Dropped and made again while transactions write to it. */
export const PASSING = "passing";
export const TRANSACTION_TABLES: readonly string[] = [LEDGER, ...JOURNALS, PASSING];

export const ACCOUNTS = ["a0", "a1", "a2", "a3", "a4", "a5"];
export const OPENING_BALANCE = 100;
export const GROUPS = [
  ["g0", "g1"],
  ["g2", "g3"],
];
/** Written together, with a short ttl. They add up to `PAIR_SUM` whenever both are there. */
export const PAIR = ["p0", "p1"];
export const PAIR_SUM = 1_000_000;

/** `log` is for the ledger and the first journal, so that transactions span tables with a log and without. */
export async function createTransactionTables(
  db: Database,
  layout: TableRequest = {},
  log: ChangesRequest = {},
): Promise<void> {
  await db.createTable(LEDGER, { ...layout, ...log, strong: true });
  await db.createTable(JOURNALS[0], { ...layout, ...log, strong: true, sort: "number" });
  await db.createTable(JOURNALS[1], { ...layout, strong: true, sort: "number" });
  await db.table(JOURNALS[0]).createIndex("generation");
  await db.transaction((tx) => {
    for (const key of [...ACCOUNTS, ...GROUPS.flat()]) tx.table(LEDGER).put(key, OPENING_BALANCE);
  });
}
