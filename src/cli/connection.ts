import { connectBriefly } from "../client/connect.js";
import type { Database } from "../client/database.js";
import { credentialsOf } from "./credentials.js";
import type { ClusterFlags } from "./flags.js";

export async function withCluster<T>(flags: ClusterFlags, work: (db: Database) => Promise<T>): Promise<T> {
  const db = await connectBriefly(flags.peer, credentialsOf(flags));
  try {
    return await work(db);
  } finally {
    await db.close();
  }
}
