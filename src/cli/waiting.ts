import { setTimeout as sleep } from "node:timers/promises";
import { isTransient, RingletError, toRingletError } from "../base/errors.js";
import { formatDuration } from "../base/units.js";
import type { Database } from "../client/database.js";
import { type Status, whyNotHealthy } from "../protocol/status.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";
import { type Obstacle, obstacleToStop, type ToStop } from "./stoppable.js";

export type Goal = "healthy" | "settled" | "stoppable";

const POLL_MS = 100;

/** Rides out a cluster that is not up yet, since a script waits right after starting one. */
export async function waitUntil(goal: Goal, timeoutMs: number, flags: ClusterFlags & ToStop): Promise<Status> {
  const deadline = performance.now() + timeoutMs;
  const mayRetry = (): boolean => performance.now() + POLL_MS < deadline;
  const watch = async (db: Database): Promise<{ status: Status; obstacle: Obstacle | undefined }> => {
    for (;;) {
      const status = await db.status();
      let obstacle: Obstacle | undefined;
      if (goal === "stoppable") obstacle = obstacleToStop(flags, status, await db.latestMap());
      else if (!status[goal]) obstacle = { reason: whyNotHealthy(status).join(". "), isLasting: false };
      if (!obstacle || obstacle.isLasting) return { status, obstacle };
      if (!mayRetry()) throw new RingletError("unavailable", obstacle.reason);
      await sleep(POLL_MS);
    }
  };
  for (;;) {
    const outcome = await withCluster(flags, watch).catch(toRingletError);
    if (!(outcome instanceof RingletError)) {
      if (outcome.obstacle) throw new RingletError("unavailable", outcome.obstacle.reason);
      return outcome.status;
    }
    if (!isTransient(outcome)) throw outcome;
    if (!mayRetry()) {
      throw new RingletError("unavailable", `Not ${goal} after ${formatDuration(timeoutMs)}. ${outcome.message}`);
    }
    await sleep(POLL_MS);
  }
}
