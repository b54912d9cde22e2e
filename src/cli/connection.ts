import type { Command } from "commander";
import { systemClock } from "../base/clock.js";
import { systemRandom } from "../base/random.js";
import { connectOver } from "../client/connect.js";
import type { Database } from "../client/database.js";
import { WebSocketNetwork } from "../transport/websocket.js";
import { credentialsOf } from "./credentials.js";
import type { ClusterFlags } from "./flags.js";

type Action<Args extends unknown[]> = (this: Command, ...args: Args) => Promise<void>;

export async function withCluster<T>(flags: ClusterFlags, work: (db: Database) => Promise<T>): Promise<T> {
  const network = new WebSocketNetwork(credentialsOf(flags));
  const db = await connectOver({ clock: systemClock, random: systemRandom, network, mayBeBrief: true }, flags.peer, {});
  try {
    return await work(db);
  } finally {
    await db.close();
  }
}

/** A command's action that gets a connection before its own arguments and flags. */
export function connected<Args extends unknown[]>(work: (db: Database, ...args: Args) => Promise<void>): Action<Args> {
  return function (...args) {
    return withCluster(this.opts<ClusterFlags>(), (db) => work(db, ...args));
  };
}
