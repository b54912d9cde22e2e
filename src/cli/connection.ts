import type { Database } from "../client/database.js";
import type { ClusterFlags } from "./flags.js";

export async function withCluster<T>(flags: ClusterFlags, work: (db: Database) => Promise<T>): Promise<T> {
  const { connectBriefly } = await import("../client/connect.js");
  const { credentialsOf } = await import("./credentials.js");
  const db = await connectBriefly(flags.peer, credentialsOf(flags));
  try {
    return await work(db);
  } finally {
    await db.close();
  }
}
