import { hasCode, messageOf, RingletError } from "../../base/errors.js";
import { randomId, systemRandom } from "../../base/random.js";
import type { Database } from "../../client/database.js";
import type { Table } from "../../client/table.js";
import type { TableRequest } from "../../ring/table-request.js";

/** Runs `work` on a new table, which is dropped however that ends. No table can already have its 64 random bits. */
export async function withScratchTable<T>(
  db: Database,
  options: TableRequest,
  work: (table: Table) => Promise<T>,
): Promise<T> {
  await checkMayDrop(db);
  const name = `bench-${randomId(systemRandom)}`;
  try {
    // A creation whose outcome is unknown may have made the table too.
    return await work(await db.createTable(name, options));
  } finally {
    await drop(db, name);
  }
}

/** A client's token may create a table, but would have to leave it behind. The plan is for admins, and changes nothing. */
async function checkMayDrop(db: Database): Promise<void> {
  await db.cluster.plan().catch((error: unknown) => {
    if (!hasCode(error, "unauthorized")) throw error;
    throw new RingletError("unauthorized", "bench needs the admin token, so that it can drop its scratch table");
  });
}

async function drop(db: Database, name: string): Promise<void> {
  await db.dropTable(name).catch((error: unknown) => {
    if (hasCode(error, "no-such-table")) return;
    const wayOut = `Once the cluster is back, run "ringlet table drop ${name}" with the same --peer`;
    throw new RingletError("unavailable", `The scratch table may be left behind. ${wayOut}. ${messageOf(error)}`);
  });
}
