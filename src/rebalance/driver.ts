import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import { REBALANCE_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { type MoveReport, moveReportCall } from "../protocol/moves.js";
import type { Hold } from "../protocol/rebalance-reports.js";
import {
  type ClusterMap,
  newcomersOf,
  type PeerId,
  presentMembers,
  type Range,
  rangesOf,
  votersOf,
} from "../ring/cluster-map.js";
import { beginPlan, isEmptyPlan, type Plan, plan } from "../ring/planner.js";
import { cancelMoves } from "../ring/range-edits.js";
import { blocksRequests } from "./evidence.js";
import { planLoadBalancing } from "./load-balancing.js";
import type { LoadSample } from "./load-sample.js";
import { askEach } from "./survey.js";

const DRIVERS = 3;

/** The driver, then its backups, as this peer sees it. Each step is an agreed epoch, so two drivers are safe. */
export function driversOf({ maps, membership }: Pick<Parts, "maps" | "membership">): PeerId[] {
  return votersOf(maps.current)
    .filter((peer) => membership.liveness(peer) !== "dead")
    .slice(0, DRIVERS);
}

/** Every peer goes through all the ranges at each epoch. In a large map, epochs with no rest would starve the copying. */
export function epochRestMs(map: ClusterMap): number {
  return Math.min(rangesOf(map).length * REBALANCE_MS.restPerRange, REBALANCE_MS.maxEpochRest);
}

/** Begins the moves that are due, and cancels those that cannot end. It keeps nothing that its successor would need. */
export class Driver {
  private readonly task: BackgroundTask;
  /** Since when each newcomer has been dead or stuck. */
  private troubled = new Map<PeerId, number>();
  private readonly excludedUntil = new Map<PeerId, number>();

  constructor(
    private readonly parts: Parts,
    private readonly agreement: Agreement,
    private readonly ownReport: () => MoveReport,
  ) {
    this.task = new BackgroundTask(parts, "begin or cancel moves", () => this.drive());
  }

  follow(): void {
    const rank = driversOf(this.parts).indexOf(this.parts.self);
    const gatherMs = Math.max(REBALANCE_MS.gather, epochRestMs(this.parts.maps.current));
    if (rank >= 0) this.task.wake(gatherMs + rank * REBALANCE_MS.backupDelay);
  }

  /** The planner's moves, less any that would stop requests while some peers are down. */
  plan(map: ClusterMap): Plan {
    const now = this.parts.clock.elapsed();
    const isOut = (peer: PeerId): boolean => !this.isUp(peer) || now < (this.excludedUntil.get(peer) ?? now);
    const planned = plan(map, new Set(map.members.map(({ id }) => id).filter(isOut)));
    const moves = planned.moves.filter(({ from, to }) => !blocksRequests(from, to, this.isUp));
    return { ...planned, moves, splits: moves.length === 0 && planned.moves.length > 0 ? [] : planned.splits };
  }

  /** What would take load off overloaded peers, if the data is where it should be and every peer has reported. */
  planByLoad(map: ClusterMap, { hits, isComplete }: LoadSample): Plan | undefined {
    const isSteady = map.members.every(({ state }) => state === "active") && rangesOf(map).every(({ next }) => !next);
    const byLoad = isComplete && isSteady ? planLoadBalancing(map, hits) : undefined;
    return byLoad && isEmptyPlan(this.plan(map)) ? byLoad : undefined;
  }

  /** Why these moves do not begin by themselves, if they do not. */
  holdOn(map: ClusterMap, { needed }: Pick<Plan, "needed">): Hold | undefined {
    if (map.rebalance.paused) return "paused";
    if (map.rebalance.mode === "manual") return "manual";
    // Evening out around a peer that is down would move data because of a failure.
    const isAnyDown = presentMembers(map).some(({ id }) => this.parts.membership.liveness(id) !== "alive");
    return !needed && isAnyDown ? "member-down" : undefined;
  }

  private readonly isUp = (peer: PeerId): boolean => this.parts.membership.liveness(peer) !== "dead";

  private async drive(): Promise<void> {
    const { self, maps, clock } = this.parts;
    if (!driversOf(this.parts).includes(self)) return this.troubled.clear();
    await this.agreement.changeIfDue((map) => this.cancelHopeless(map));
    await this.agreement.changeIfDue((map) => {
      const planned = this.plan(map);
      return this.holdOn(map, planned) ? undefined : beginPlan(map, planned);
    });
    void this.watchNewcomers();
    for (const [peer, until] of this.excludedUntil) if (until <= clock.elapsed()) this.excludedUntil.delete(peer);
    if (this.excludedUntil.size > 0 || rangesOf(maps.current).some(({ next }) => next))
      this.task.wake(REBALANCE_MS.watch);
  }

  private cancelHopeless(map: ClusterMap): ClusterMap | undefined {
    const now = this.parts.clock.elapsed();
    const givenUp = [...this.troubled].filter(([, since]) => now - since >= REBALANCE_MS.giveUp).map(([peer]) => peer);
    for (const peer of givenUp.filter(this.isUp)) this.excludedUntil.set(peer, now + REBALANCE_MS.exclusion);
    if (givenUp.length === 0 && map.members.every(({ id }) => this.isUp(id))) return undefined;
    const isHopeless = (range: Range, next: readonly PeerId[]): boolean =>
      blocksRequests(range.replicas, next, this.isUp) || newcomersOf(range).some((peer) => givenUp.includes(peer));
    const hopeless = rangesOf(map).filter((range) => range.next && isHopeless(range, range.next));
    return hopeless.length > 0 ? cancelMoves(map, hopeless) : undefined;
  }

  private async watchNewcomers(): Promise<void> {
    const { maps, clock } = this.parts;
    const awaited = awaitedFrom(maps.current);
    const reports = await askEach(this.parts, [...awaited.keys()], moveReportCall, undefined, this.ownReport());
    const unheard = [...reports.values()].flatMap((report) => report.unheard);
    const stillAwaited = awaitedFrom(maps.current);
    const isTroubled = ([peer, generation]: [PeerId, number]): boolean => {
      const report = reports.get(peer);
      // One whose disk is full cannot store the map, and so knows of no move to be stuck on.
      return !report || report.stuck || report.epoch < generation || unheard.includes(peer);
    };
    const troubled = [...awaited].filter(([peer]) => stillAwaited.has(peer)).filter(isTroubled);
    this.troubled = new Map(troubled.map(([peer]) => [peer, this.troubled.get(peer) ?? clock.elapsed()]));
  }
}

/** Every newcomer, with the latest generation at which a range is moving to it. */
function awaitedFrom(map: ClusterMap): Map<PeerId, number> {
  const awaited = new Map<PeerId, number>();
  for (const range of rangesOf(map)) {
    if (!range.next) continue;
    for (const peer of newcomersOf(range)) awaited.set(peer, Math.max(awaited.get(peer) ?? 0, range.generation));
  }
  return awaited;
}
