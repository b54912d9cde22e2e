// Sorts the reasons why a cluster is not healthy into problems, and routine work that ends by itself. Pure.
import { REPAIR_MS } from "../base/timings.js";
import type { Condition, IndexStatus, MemberStatus, Report } from "../protocol/status.js";
import { type ClusterMap, isStaying, type PeerId } from "../ring/cluster-map.js";
import { tellsOfLoss } from "../storage/losses.js";
import { damageProblems } from "./damage-status.js";

/** A sentence for each reason. One that is not about the reporting peer is the same from all. */
export interface Reasons {
  readonly problems: readonly string[];
  readonly underWay: readonly string[];
}

const NONE: Reasons = { problems: [], underWay: [] };

export function conditionOf({ problems, underWay }: Reasons, available: boolean): Condition {
  if (!available) return "outage";
  if (problems.length > 0) return "degraded";
  return underWay.length > 0 ? "busy" : "healthy";
}

export function memberReasons(
  { address, liveness, state }: Pick<MemberStatus, "address" | "liveness" | "state">,
  report: Report | undefined,
  addressOf: (id: PeerId) => string,
): Reasons {
  if (state === "removed") return NONE;
  if (liveness !== "alive") return { ...NONE, problems: [`${address} is ${liveness}`] };
  // A newcomer is in the map a moment before it can answer.
  if (!report && state === "joining") return { ...NONE, underWay: [`${address} is joining, and did not answer yet`] };
  if (!report) return { ...NONE, problems: [`${address} did not answer`] };
  const damaged = damageProblems(address, report);
  const { unreachable, diskError, moves, repair } = report;
  // A damaged peer is out of step because of the damage, which is said already.
  const { problems, underWay } = repairReasons(damaged.length > 0 ? { ...repair, caughtUp: true } : repair, addressOf);
  return {
    problems: [
      ...damaged,
      ...unreachable.map((other) => `The link from ${address} to ${addressOf(other)} is down`),
      ...(diskError ? [`${address} cannot write to its disk: ${diskError}`] : []),
      ...(moves.lastError === undefined ? [] : [`${address} has trouble moving ranges. ${moves.lastError}`]),
      ...problems,
    ],
    underWay,
  };
}

/** Every restart and move is followed by a round of repair, so being out of step is a problem only if a round fails. */
function repairReasons(report: Report["repair"], addressOf: (id: PeerId) => string): Reasons {
  const { hints, caughtUp, purgeWaitsFor } = report;
  // That message is the damaged replica's own, and here its "this peer" would blame a sound one.
  const failure = tellsOfLoss(report.failure ?? "") ? "one of them has lost keys to damage" : report.failure;
  const address = addressOf(report.peer);
  const behind = `${address} is not yet in step with its fellow replicas`;
  return {
    problems: [
      ...(!caughtUp && failure ? [`${behind}: ${failure}`] : []),
      ...purgeWaitsFor.map(
        (peer) => `${addressOf(peer)} holds up the purge of deleted items: bring it back, or remove it`,
      ),
    ],
    underWay: [
      ...(hints > 0 ? [`${address} has ${hints} ${hints === 1 ? "hint" : "hints"} to deliver`] : []),
      ...(!caughtUp && !failure ? [behind] : []),
    ],
  };
}

export function indexReasons(indexes: readonly IndexStatus[]): Reasons {
  const named = ({ table, field }: IndexStatus): string => `The index on ${field} of ${table}`;
  return {
    problems: indexes
      .filter(({ built, lagMs }) => built && lagMs > REPAIR_MS.maxIndexLag)
      .map((index) => `${named(index)} is ${Math.round(index.lagMs / 1000)} s behind`),
    underWay: indexes.filter(({ built }) => !built).map((index) => `${named(index)} is being built`),
  };
}

/** A leave that was possible when it was ordered stops being so if a table's replicas are raised, or a peer is removed. */
export function stuckLeaves({ members, tables }: ClusterMap): string[] {
  if (!members.some(({ state }) => state === "leaving")) return [];
  const staying = members.filter(isStaying).length;
  return tables
    .filter(({ options, indexOf }) => options.replicas > staying && indexOf === undefined)
    .map(
      ({ name }) =>
        `A leave waits, as ${name} has more replicas than the ${staying} peers that stay: add a peer, or lower them`,
    );
}
