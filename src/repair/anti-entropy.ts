import { BackgroundTask } from "../base/background-task.js";
import type { RingletError } from "../base/errors.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import type { Hints } from "../replication/hints.js";
import {
  type ClusterMap,
  type PeerId,
  partnersOf,
  type Range,
  rangeAt,
  rangesOf,
  samePeers,
  tableAt,
} from "../ring/cluster-map.js";
import { overlaps } from "../ring/position.js";
import { rangesHeldBy } from "./fingerprints.js";
import { Round } from "./round.js";

/** While ranges move, a round is followed by a rest of this many times its length. */
const REST_AMID_MOVES = 20;

/**
 * Decides when to run a round, and knows whether one is owed. A write that a replica lacks was seen to fail by its
 * coordinator, or else that coordinator has restarted. Either way the coordinator owes a round, so when no peer owes
 * one, every replica has every acknowledged write.
 */
export class AntiEntropy {
  /** Why the latest round was incomplete. */
  failure: string | undefined = undefined;
  /** Reasons to owe a round so far, apart from those that the hints and the store count. The first is the boot. */
  private doubts = 1;
  /** All reasons so far, as of the start of the latest complete round. */
  private answered = 0;
  /** Changes of this peer's replica sets so far, and as of the start of that round. Each is a reason too. */
  private readonly cutovers = { seen: 0, answered: 0 };
  private isMoving = false;
  /** A peer came back, so a round is worth running even while another is away. */
  private hasNews = true;
  private partners: readonly PeerId[] = [];
  private stalled: readonly PeerId[] = [];
  /** The earliest times for a round that is owed, and for one that is not. */
  private owedAt = 0;
  private periodicAt = 0;
  /** The same for any round while ranges move. */
  private amidMovesAt = 0;
  private failures = 0;
  /** At the last check. */
  private journalEnd = "";

  constructor(private readonly parts: Parts & { readonly hints: Hints }) {}

  /** A stalled link may hold writes that have neither arrived nor failed. */
  get isCaughtUp(): boolean {
    const isAnswered = this.answered === this.reasons && this.cutovers.answered === this.cutovers.seen;
    return isAnswered && !this.partners.some((peer) => this.parts.links.isStalled(peer));
  }

  start(): void {
    const { maps, membership, links, bulk } = this.parts;
    this.follow(maps.current);
    maps.onChange((map, previous) => {
      this.follow(map);
      if (this.haveReplicasChanged(map, previous)) this.cutovers.seen++;
    });
    membership.onChange((peer) => {
      const liveness = membership.liveness(peer);
      // A round that waits on a dead peer's link would keep the living waiting too.
      if (liveness === "dead") bulk.drop(peer, "it is dead");
      else if (liveness === "alive" && this.partners.includes(peer)) this.owe();
    });
    links.onEvent(({ type, peer }) => {
      this.hasNews ||= type === "opened" && this.partners.includes(peer) && !this.isCaughtUp;
    });
    const task: BackgroundTask = new BackgroundTask(this.parts, "run anti-entropy", () =>
      this.runIfDue().then(() => task.wake(REPAIR_MS.tick)),
    );
    task.wake();
  }

  owe(): void {
    this.doubts++;
    this.hasNews = true;
  }

  private get reasons(): number {
    return this.doubts + this.parts.hints.misses + this.parts.store.losses;
  }

  /**
   * A round goes through every range, and a rebalance cuts over in many epochs. A round after each would take the time
   * that the moves need, so until the last of them the periodic rounds must do.
   */
  private get owesForCutovers(): boolean {
    return this.cutovers.answered !== this.cutovers.seen && !this.isMoving;
  }

  private async runIfDue(): Promise<void> {
    const { clock, maps, self, reach, store } = this.parts;
    this.noteStalls();
    const journalEnd = store.journalEnd.join();
    const isBeingWritten = journalEnd !== this.journalEnd;
    this.journalEnd = journalEnd;
    const began = clock.elapsed();
    const { reasons, partners } = this;
    const { seen } = this.cutovers;
    const canAnswer =
      (this.answered !== reasons || this.owesForCutovers) &&
      began >= this.owedAt &&
      partners.every((peer) => reach.has(peer));
    const isOwed = canAnswer || this.hasNews;
    // New generations make rounds fail, and busy peers give cause for more. Back to back, they would stall the moves.
    if (this.isMoving && began < this.amidMovesAt) return;
    if (!isOwed && began < this.periodicAt) return;
    this.hasNews = false;
    const isGentle = (): boolean =>
      isBeingWritten && !isOwed && !this.hasNews && this.reasons === reasons && this.cutovers.seen === seen;
    const failure = await this.reconcile(rangesHeldBy(maps.current, self), isGentle);
    // A map that changes under a round is routine, and the next round goes by the new one.
    this.failure = failure?.code === "stale-map" ? undefined : failure?.message;
    if (!failure) [this.answered, this.cutovers.answered] = [reasons, seen];
    this.failures = failure ? this.failures + 1 : 0;
    // A round loads the partners too, which may be busy while this peer is idle. So it is always followed by a rest.
    const restMs = store.spareTime.report(isOwed ? "repair" : "periodicRepair", began);
    this.owedAt =
      clock.elapsed() + Math.min(REPAIR_MS.maxOwedWait, (isOwed ? restMs : 0) + this.failures * REPAIR_MS.tick);
    this.amidMovesAt = clock.elapsed() + Math.min(REPAIR_MS.period, REST_AMID_MOVES * (clock.elapsed() - began));
    this.periodicAt = clock.elapsed() + Math.max(REPAIR_MS.period, restMs);
  }

  /**
   * Under load, purges and splits renew some range during nearly every round. Starting over each time might never end,
   * so the round goes on with those ranges alone, for as long as they get fewer. Gives the first failure that is left.
   */
  private async reconcile(ranges: readonly Range[], isGentle: () => boolean): Promise<RingletError | undefined> {
    const { maps, self, log } = this.parts;
    const { failures, items, bytes } = await new Round(this.parts, ranges, isGentle).run();
    if (items > 0) log.debug({ items, bytes }, "Anti-entropy exchanged records");
    const errors = [...failures.values()];
    if (errors.length === 0 || errors.some(({ code }) => code !== "stale-map")) return errors[0];
    const successors = (old: Range): Range[] =>
      tableAt(maps.current, old.start)?.ring.filter((range) => overlaps(old, range)) ?? [];
    const renewed = new Set([...failures.keys()].flatMap(successors));
    const left = rangesHeldBy(maps.current, self).filter((range) => renewed.has(range));
    return left.length < ranges.length ? this.reconcile(left, isGentle) : errors[0];
  }

  /** A stall ends at the peer's first frame, before it has applied the waiting writes. So a long one owes a round. */
  private noteStalls(): void {
    const stalled = this.partners.filter((peer) => this.parts.links.isStalled(peer));
    if (stalled.some((peer) => this.stalled.includes(peer))) this.doubts++;
    this.stalled = stalled;
  }

  private follow(map: ClusterMap): void {
    this.isMoving = rangesOf(map).some(({ next }) => next);
    this.partners = partnersOf(map, this.parts.self, ({ replicas }) => replicas);
  }

  /** A newcomer may have missed a write between catching up and the cutover. */
  private haveReplicasChanged(map: ClusterMap, previous: ClusterMap): boolean {
    return rangesHeldBy(map, this.parts.self).some(({ start, replicas }) => {
      const table = tableAt(previous, start);
      return table ? !samePeers(rangeAt(table, start).replicas, replicas) : map.epoch > previous.epoch + 1;
    });
  }
}
