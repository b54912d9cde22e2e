import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { highestCredibleTime } from "../model/stamp.js";
import {
  convergeCall,
  type EvidenceRequest,
  fenceCall,
  type RangeName,
  type Survey,
  surveyCall,
} from "../protocol/purge.js";
import { type ClusterMap, type PeerId, rangesOf } from "../ring/cluster-map.js";
import { hasFeature } from "../ring/features.js";
import { nextMap } from "../ring/next-map.js";
import { versionKey } from "../ring/range-edits.js";
import type { Call } from "../transport/call.js";
import type { Evidence } from "./evidence.js";
import { LoneClock } from "./lone-clock.js";
import { isAtRest, type Marking, raiseMarks, recordPurge } from "./purge-level.js";

/** A range with fewer dead records than both of these waits for `REPAIR_MS.lazyPurge`, or for a purge of others. */
const WORTHWHILE_COUNT = 1000;
const WORTHWHILE_SHARE = 0.01;

interface Candidate extends Marking {
  readonly isWorthwhile: boolean;
  /** When the range was first seen to have dead records. */
  readonly since: number;
}

/** The members that must answer for a purge, lowest id first. */
export function purgeMembersOf(map: ClusterMap): PeerId[] {
  return map.members.flatMap(({ id, state }) => (state === "removed" ? [] : id)).sort();
}

/**
 * Drives purges, on the member with the lowest id: a purge needs every member, so nobody has to take over from it.
 * Timers only decide when to try. Safety rests on the members' answers.
 */
export class Purge {
  /** A wall time that every member's clock had reached at the latest survey. */
  private expiredBy = 0;
  private candidates = new Map<string, Candidate>();
  /** From the end of the latest run, whether it failed or not, to the next survey. */
  private restMs = REPAIR_MS.purgeSurvey;
  private readonly loneClock: LoneClock;

  constructor(
    private readonly parts: Parts,
    private readonly agreement: Agreement,
    private readonly own: Evidence,
  ) {
    this.loneClock = new LoneClock(parts);
  }

  start(): void {
    const run = (): Promise<void> => this.purgeIfDue().then(() => task.wake(this.restMs));
    const task: BackgroundTask = new BackgroundTask(this.parts, "purge", run, () => this.restMs);
    task.wake(REPAIR_MS.purgeSurvey / 10);
  }

  private async purgeIfDue(): Promise<void> {
    const { clock, maps, membership, self, store } = this.parts;
    this.restMs = REPAIR_MS.purgeSurvey;
    const members = purgeMembersOf(maps.current);
    if (members[0] !== self || members.some((peer) => membership.liveness(peer) !== "alive")) return;
    const began = clock.elapsed();
    const due = await this.survey(members);
    const leastMs = due.length > 0 ? REPAIR_MS.purgeRest : REPAIR_MS.purgeSurvey;
    this.restMs = Math.max(leastMs, store.spareTime.report("purge", began));
    if (due.length > 0) await this.purge(due);
  }

  /** Gives marks from the survey before this one, so that no write which is still being retried falls below them. */
  private async survey(members: readonly PeerId[]): Promise<Marking[]> {
    const surveys = await this.askAll(members, surveyCall, this.expiredBy, (now) => this.own.survey(now));
    const clocks = surveys.map(({ now }) => now);
    if (members.length === 1) clocks.push(Math.max(0, Math.floor(await this.loneClock.read())));
    // One fast clock must not be enough to erase an item.
    this.expiredBy = Math.min(...clocks);
    const now = this.parts.clock.elapsed();
    const earlier = this.candidates;
    const reported = surveys.flatMap(({ ranges }) => ranges);
    const candidateOf = (range: Survey["ranges"][number]): Candidate => ({
      start: range.start,
      generation: range.generation,
      // Every later write to the range must be stamped above its mark, so one bad record must not put that out of reach.
      mark: Math.min(range.highestDeadTime, highestCredibleTime(this.parts.clock.now())),
      isWorthwhile: range.dead >= Math.min(WORTHWHILE_COUNT, range.count * WORTHWHILE_SHARE),
      since: earlier.get(versionKey(range))?.since ?? now,
    });
    this.candidates = new Map(reported.map((range) => [versionKey(range), candidateOf(range)]));
    const seenTwice = reported.flatMap((range) => earlier.get(versionKey(range)) ?? []);
    const isDue = seenTwice.some(({ isWorthwhile, since }) => isWorthwhile || now - since >= REPAIR_MS.lazyPurge);
    return isDue ? seenTwice : [];
  }

  private async purge(markings: readonly Marking[]): Promise<void> {
    const { agreement, own, expiredBy } = this;
    const map = await agreement.change((current) => raiseMarks(current, markings));
    const members = purgeMembersOf(map);
    const starts = new Set(markings.map(({ start }) => start));
    const marked = rangesOf(map).filter((range) => starts.has(range.start) && isAtRest(range));
    let ranges: readonly RangeName[] = marked.map(({ start, generation }) => ({ start, generation }));

    const request = (): EvidenceRequest => ({ epoch: map.epoch, expiredBy, ranges });

    // The order matters. A hint that was delivered after the replicas had converged would reach only some of them.
    for (const confirmed of await this.askAll(members, fenceCall, request(), (asked) => own.fence(asked))) {
      const keys = new Set(confirmed.map(versionKey));
      ranges = ranges.filter((range) => keys.has(versionKey(range)));
    }
    const proven = (await this.askAll(members, convergeCall, request(), (asked) => own.converge(asked))).flat();
    if (proven.length === 0) return;
    const purgeEpoch = await this.storeEpochEverywhere();
    await agreement.change((current) => recordPurge(current, proven, expiredBy, purgeEpoch));
    this.parts.log.debug({ ranges: proven.length }, "Purged deleted and expired items");
  }

  /**
   * A copy of a directory from before the replicas converged may lack a tombstone, and would revive its key if it were
   * put back. Once every member has stored a later epoch, such a copy gives itself away by its map.
   */
  private async storeEpochEverywhere(): Promise<number | undefined> {
    if (!hasFeature(this.parts.maps.current, "Noticing a directory that was put back")) return undefined;
    const map = await this.agreement.change((current) => nextMap(current, {}));
    const request = { epoch: map.epoch, expiredBy: this.expiredBy, ranges: [] };
    await this.askAll(purgeMembersOf(map), fenceCall, request, (asked) => this.own.fence(asked));
    return map.epoch;
  }

  private askAll<Request, Reply>(
    peers: readonly PeerId[],
    call: Call<Request, Reply>,
    request: Request,
    answerHere: (request: Request) => Promise<Reply>,
  ): Promise<Reply[]> {
    const { self, bulk } = this.parts;
    return Promise.all(peers.map((peer) => (peer === self ? answerHere(request) : bulk.ask(peer, call, request))));
  }
}
