import type { Database } from "../client/database.js";
import type { ClusterFlags } from "./flags.js";

export async function withCluster<T>({ peer }: ClusterFlags, work: (db: Database) => Promise<T>): Promise<T> {
  const { connect } = await import("../client/connect.js");
  const db = await connect(peer);
  try {
    return await work(db);
  } finally {
    await db.close();
  }
}
