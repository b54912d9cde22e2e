import { setTimeout as sleep } from "node:timers/promises";
import { isTransient, RingletError, toRingletError } from "../base/errors.js";
import { formatDuration } from "../base/units.js";
import type { Database } from "../client/database.js";
import type { Status } from "../peer/status-schema.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";

const POLL_MS = 100;

/** Rides out a cluster that is not up yet, since a script waits right after starting one. */
export async function waitUntil(goal: "healthy" | "settled", timeoutMs: number, flags: ClusterFlags): Promise<Status> {
  const deadline = performance.now() + timeoutMs;
  const mayRetry = (): boolean => performance.now() + POLL_MS < deadline;
  const watch = async (db: Database): Promise<Status> => {
    for (;;) {
      const status = await db.status();
      if (status[goal]) return status;
      if (!mayRetry()) throw new RingletError("unavailable", status.problems.join(". "));
      await sleep(POLL_MS);
    }
  };
  for (;;) {
    const outcome = await withCluster(flags, watch).catch(toRingletError);
    if (!(outcome instanceof RingletError)) return outcome;
    if (!isTransient(outcome)) throw outcome;
    if (!mayRetry()) {
      throw new RingletError("unavailable", `Not ${goal} after ${formatDuration(timeoutMs)}. ${outcome.message}`);
    }
    await sleep(POLL_MS);
  }
}
