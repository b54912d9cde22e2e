// A ttl begins when a majority of the replicas' clocks say "no later than now", and ends when a majority say that it
// has passed. Two majorities share a replica, so one clock has run for the whole ttl, however wrongly any is set.

import { REPLICATION_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import type { Reach } from "../forwarding/reach.js";
import { wallTimeCall } from "../protocol/replicas.js";
import { holdersOf, type PeerId, type Range } from "../ring/cluster-map.js";
import { isQuorum, majority, quorumSize } from "../ring/quorum.js";
import type { Waiter } from "../transport/call.js";
import { STALLED } from "../transport/links.js";

/** With three replicas that all answer, both are the middle clock, give or take a round trip. */
export interface AgreedTime {
  /** A wall time that a majority's clocks have not passed. Lifetimes are counted from it. */
  readonly start: number;
  /** A wall time that a quorum's clocks have reached. Lifetimes are ended by it. */
  readonly reached: number;
}

/** What the replicas of a range take the time to be. One wrong clock neither shortens nor lengthens a ttl. */
export class ReplicaClocks {
  private readonly readings = new Map<PeerId, Reading>();

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "links" | "handlers">,
    private readonly reach: Reach,
  ) {}

  serve(): void {
    const { handlers, clock } = this.parts;
    handlers.on(wallTimeCall, (_, caller) => caller.reply(clock.now()));
  }

  /** The time, if the last second's readings are enough to tell it. `quorum` is a majority unless given. */
  known(range: Range, quorum?: number): AgreedTime | undefined {
    const since = this.parts.clock.elapsed() - REPLICATION_MS.keepClockReading;
    const readings = this.others(range).map((peer) => this.readings.get(peer));
    const isRecent = (reading: Reading | undefined): reading is Reading => reading?.isSince(since) === true;
    return readings.every(isRecent) ? this.agree(range, quorum, readings) : undefined;
  }

  /** As `known`, asking the replicas if it must. */
  recent(range: Range, quorum?: number): Promise<AgreedTime> {
    return this.read(range, quorum, this.parts.clock.elapsed() - REPLICATION_MS.keepClockReading);
  }

  /** By readings made after this call. An item is hidden or erased by these alone, as a fast clock may be put right. */
  fresh(range: Range, quorum?: number): Promise<AgreedTime> {
    return this.read(range, quorum, Number.POSITIVE_INFINITY);
  }

  /** The time by which a read of a quorum table judges expiry, when this peer's clock says that something is due. */
  async expiredBy(range: Range, r: number | undefined): Promise<number> {
    const { self, clock } = this.parts;
    return isQuorum(range, r, [self]) ? clock.now() : Math.min((await this.fresh(range, r)).reached, clock.now());
  }

  private read(range: Range, quorum: number | undefined, since: number): Promise<AgreedTime> {
    const readings = this.others(range).map((peer) => this.readingOf(peer, since));
    return new Promise((resolve, reject) => {
      const judge = (): void => {
        const time = this.agree(range, quorum, readings);
        if (time) resolve(time);
        else if (readings.every(({ hasEnded }) => hasEnded)) {
          const heard = readings.flatMap(({ peer, state }) => (state === "heard" ? peer : []));
          reject(this.reach.noQuorum(range, quorum, [this.parts.self, ...heard]));
        }
      };
      for (const reading of readings) reading.watch(judge);
      judge();
    });
  }

  private readingOf(peer: PeerId, since: number): Reading {
    const kept = this.readings.get(peer);
    if (kept?.isSince(since) && kept.state !== "failed") return kept;
    const reading = new Reading(peer, this.parts.clock);
    this.readings.set(peer, reading);
    const isLagging = this.reach.readiness(peer) >= STALLED;
    if (this.reach.has(peer)) this.parts.links.call(peer, wallTimeCall, undefined, reading);
    else reading.fail();
    if (isLagging) reading.slow();
    return reading;
  }

  /** Waits for every replica that is not slow, since a wrong clock is outvoted only by two right ones. */
  private agree(range: Range, quorum: number | undefined, readings: readonly Reading[]): AgreedTime | undefined {
    const { self, clock } = this.parts;
    const [now, elapsed] = [clock.now(), clock.elapsed()];
    const clocks = [{ peer: self, earliest: now, latest: now }];
    for (const reading of readings) {
      if (reading.state === "asked") return undefined;
      if (reading.state === "heard") clocks.push(reading.bounds(elapsed));
    }
    const peers = clocks.map(({ peer }) => peer);
    if (quorum !== 1 && !isQuorum(range, quorum, peers)) return undefined;
    let [start, reached] = [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY];
    for (const list of range.next ? [range.replicas, range.next] : [range.replicas]) {
      const listed = clocks.filter(({ peer }) => list.includes(peer));
      // A sloppy write may have heard no replica, and then goes by the stand-in's own clock.
      const known = listed.length > 0 ? listed : clocks;
      const [latest, earliest] = [known.map(({ latest }) => latest), known.map(({ earliest }) => -earliest)];
      start = Math.max(start, nthLowest(latest, majority(list.length)));
      reached = Math.min(reached, -nthLowest(earliest, quorumSize(list, quorum)));
    }
    return { start: Math.ceil(start), reached: Math.floor(reached) };
  }

  private others(range: Range): PeerId[] {
    return holdersOf(range).filter((peer) => peer !== this.parts.self);
  }
}

/** Counting from 1, or the highest if there are too few. Every write with a key asks, and sorting costs far more. */
function nthLowest(values: readonly number[], nth: number): number {
  let found = Number.NEGATIVE_INFINITY;
  for (const value of values) {
    let lower = 0;
    for (const other of values) if (other < value) lower++;
    if (lower < nth) found = Math.max(found, value);
  }
  return found;
}

/** One question to one peer's clock. The clock was read at some moment between the asking and the hearing. */
class Reading implements Waiter<number> {
  state: "asked" | "slow" | "heard" | "failed" = "asked";
  private readonly askedAt: number;
  private heardAt = 0;
  private time = 0;
  private watchers: (() => void)[] = [];

  constructor(
    readonly peer: PeerId,
    private readonly clock: Parts["clock"],
  ) {
    this.askedAt = clock.elapsed();
  }

  get hasEnded(): boolean {
    return this.state === "heard" || this.state === "failed";
  }

  isSince(elapsed: number): boolean {
    return this.askedAt >= elapsed;
  }

  /** What that clock shows now, if it has not been set since. */
  bounds(elapsed: number): { peer: PeerId; earliest: number; latest: number } {
    return {
      peer: this.peer,
      earliest: this.time + elapsed - this.heardAt,
      latest: this.time + elapsed - this.askedAt,
    };
  }

  watch(watcher: () => void): void {
    if (!this.hasEnded) this.watchers.push(watcher);
  }

  reply(time: number): void {
    this.time = time;
    this.heardAt = this.clock.elapsed();
    this.become("heard");
  }

  fail(): void {
    this.become("failed");
  }

  slow(): void {
    if (this.state === "asked") this.become("slow");
  }

  private become(state: Reading["state"]): void {
    this.state = state;
    for (const watcher of this.hasEnded ? this.watchers.splice(0) : this.watchers) watcher();
  }
}
