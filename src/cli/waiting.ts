import { setTimeout as sleep } from "node:timers/promises";
import { isTransient, RingletError, toRingletError } from "../base/errors.js";
import { formatDuration } from "../base/units.js";
import type { Database } from "../client/database.js";
import { type MemberStatus, type Status, whyNotHealthy } from "../protocol/status.js";
import { availabilityOf } from "../ring/availability.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import { findMember } from "../ring/member-edits.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";

export type Goal = "healthy" | "settled" | "stoppable";

const POLL_MS = 100;

/** Rides out a cluster that is not up yet, since a script waits right after starting one. */
export async function waitUntil(goal: Goal, timeoutMs: number, flags: ClusterFlags, member = ""): Promise<Status> {
  const deadline = performance.now() + timeoutMs;
  const mayRetry = (): boolean => performance.now() + POLL_MS < deadline;
  const watch = async (db: Database): Promise<{ status: Status; obstacle: Obstacle | undefined }> => {
    for (;;) {
      const status = await db.status();
      let obstacle: Obstacle | undefined;
      if (goal === "stoppable") obstacle = obstacleToStop(member, status, await db.latestMap());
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

interface Obstacle {
  readonly reason: string;
  /** Waiting cannot remove it. */
  readonly isLasting: boolean;
}

/** Why the member with this address or id may not be stopped now, or `undefined` if it may. */
function obstacleToStop(name: string, status: Status, map: ClusterMap): Obstacle | undefined {
  const statusOf = (peer: string): MemberStatus | undefined => status.members.find(({ id }) => id === peer);
  const { id } = findMember(map, name, (member) => statusOf(member.id)?.address ?? member.address);
  const member = statusOf(id);
  if (member?.stoppable) return undefined;
  let neededFor = member?.neededFor;
  // The upgrade from release 0.1.0 asks peers that do not say. While they are healthy, the map alone can tell.
  if (member && member.stoppable === undefined && status.healthy && status.epoch === map.epoch) {
    neededFor = availabilityOf(map, new Map(map.members.map((other) => [other.id, []]))).neededFor.get(id);
    if (neededFor === undefined) return undefined;
  }
  const needed = neededFor ? `${name} is needed for ${neededFor}` : `${name} may be needed`;
  if (!status.healthy || !neededFor) return { reason: [needed, ...whyNotHealthy(status)].join(". "), isLasting: false };
  const remedy =
    status.members.length < 3
      ? "It takes three peers to stop one without an outage: add peers"
      : "Give that table more replicas than its r and w need";
  return { reason: `${needed}, so it may not be stopped. ${remedy}, or accept failed requests`, isLasting: true };
}
