import { BackgroundTask } from "../base/background-task.js";
import { sleep } from "../base/clock.js";
import { hasCode, invariant, messageOf, RingletError } from "../base/errors.js";
import { shuffled } from "../base/random.js";
import { REBALANCE_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { catchUpCall } from "../protocol/moves.js";
import { scopeOf } from "../repair/pages.js";
import { reconcile } from "../repair/reconcile.js";
import { newcomersOf, type PeerId, type Range, rangesOf } from "../ring/cluster-map.js";
import { versionKey } from "../ring/range-edits.js";
import { sourcesNeeded, sourcesOf } from "../ring/sources.js";
import { isLost } from "../storage/losses.js";
import { rangeOfVersion } from "./evidence.js";
import { COPY_SLOTS, LIGHT_BYTES, Slots, SMALL_SLOTS } from "./slots.js";
import type { Throttle } from "./throttle.js";

const PAUSED = new RingletError("stale-map", "Rebalancing was paused");
const LARGE = new RingletError("stale-map", "The range must wait for a slot among the large ones");

class SourcesDown extends RingletError {}

/** One range at one generation. A cancel starts a new generation, so a later move never trusts this job's pulls. */
interface Job {
  readonly range: Range;
  readonly isNewcomer: boolean;
  /** The old replicas whose whole copy, as it was after their fence, is on this disk. */
  readonly fenced: Set<PeerId>;
  /** True once caught up, and false if the range changes first. */
  readonly outcome: Promise<boolean>;
  readonly settle: (isCaughtUp: boolean) => void;
  /** A range counts as small until a comparison shows more than a few items to go through. */
  isLarge: boolean;
  bytes: number;
  isDone: boolean;
}

/** Brings this peer up to date on the ranges that are moving to a list with it. */
export class Copier {
  bytes = 0;
  items = 0;
  stuck = false;
  lastError: string | undefined = undefined;
  /** A few items may still be many bytes. So this rises with each range that is light, and halves with any other. */
  private smallSlots = COPY_SLOTS;
  private readonly jobs = new Map<string, Job>();
  /** Another peer's cutover must not wait behind this one's snapshots, so newcomers have slots of their own. */
  private readonly slots = { newcomer: this.newSlots(), stayer: this.newSlots() };

  constructor(
    private readonly parts: Parts,
    private readonly throttle: Throttle,
    private readonly renote: (range: Range) => Promise<void>,
  ) {
    const { self, handlers, maps, clock } = parts;
    handlers.serve(catchUpCall, async (version) => {
      await maps.reach(version.generation, REBALANCE_MS.catchUpWait);
      const range = rangeOfVersion(maps.current, version);
      if (!range?.next?.includes(self)) return false;
      const job = this.jobFor(range);
      return job.isDone || Promise.race([job.outcome, sleep(clock, REBALANCE_MS.catchUpWait).then(() => false)]);
    });
  }

  get pending(): number {
    return [...this.jobs.values()].filter(({ isDone }) => !isDone).length;
  }

  /** Takes up the current map: a newcomer starts without being asked. */
  follow(): void {
    const { self, maps } = this.parts;
    for (const [key, job] of this.jobs) {
      if (rangeOfVersion(maps.current, job.range)) continue;
      this.jobs.delete(key);
      this.slotsOf(job).withdraw(job);
      job.settle(false);
    }
    for (const range of rangesOf(maps.current)) if (newcomersOf(range).includes(self)) this.jobFor(range);
    if (this.jobs.size === 0) [this.stuck, this.lastError] = [false, undefined];
    for (const { small, large } of Object.values(this.slots)) for (const slots of [small, large]) slots.fill();
  }

  /** Resolves with true once this peer has caught up, or with false if the range changes first. */
  caughtUp(range: Range): Promise<boolean> {
    return this.jobFor(range).outcome;
  }

  private jobFor(range: Range): Job {
    const known = this.jobs.get(versionKey(range));
    if (known) return known;
    invariant(range.next?.includes(this.parts.self) === true, "to catch up only on a range that is moving here");
    let settle: Job["settle"] = () => {};
    const outcome = new Promise<boolean>((resolve) => {
      settle = resolve;
    });
    const isNewcomer = !range.replicas.includes(this.parts.self);
    const job: Job = { range, isNewcomer, fenced: new Set(), outcome, settle, isLarge: false, bytes: 0, isDone: false };
    this.jobs.set(versionKey(range), job);
    void BackgroundTask.untilDone(this.parts, "catch up on a range", async () => {
      if (this.jobs.get(versionKey(range)) === job) await this.slotsOf(job).run(job, () => this.attempt(job));
    });
    return job;
  }

  private newSlots(): Record<"small" | "large", Slots<Job>> {
    const unlessPaused = (slots: number): number => (this.parts.maps.current.rebalance.paused ? 0 : slots);
    return {
      small: new Slots(({ range }) =>
        unlessPaused(this.throttle.isFree(range.replicas) ? this.smallSlots : COPY_SLOTS),
      ),
      large: new Slots(() => unlessPaused(COPY_SLOTS)),
    };
  }

  private slotsOf({ isNewcomer, isLarge }: Job): Slots<Job> {
    return this.slots[isNewcomer ? "newcomer" : "stayer"][isLarge ? "large" : "small"];
  }

  private async attempt(job: Job): Promise<void> {
    try {
      if (job.isNewcomer) await this.snapshot(job);
      await this.catchUp(job);
      // Replicas may leave with notes for global indexes undelivered. With no newcomer, those that stay must make them anew.
      if (newcomersOf(job.range).length === 0) await this.renote(job.range);
      job.isDone = true;
      this.stuck = false;
      job.settle(true);
    } catch (error) {
      if (!hasCode(error, "stale-map") && rangeOfVersion(this.parts.maps.current, job.range)) {
        // To cancel a move over a dead or damaged copy would only waste the work: the next one would need that copy too.
        this.stuck ||= !(error instanceof SourcesDown || isLost(error));
        this.lastError = messageOf(error);
      }
      throw error;
    } finally {
      const slots = job.isDone && job.bytes <= LIGHT_BYTES ? this.smallSlots + 1 : Math.floor(this.smallSlots / 2);
      this.smallSlots = Math.max(COPY_SLOTS, Math.min(slots, SMALL_SLOTS));
    }
  }

  /** The bulk of the range, from one source. What an earlier attempt brought is not sent again. */
  private async snapshot(job: Job): Promise<void> {
    const [source] = this.unasked(job);
    if (source !== undefined && job.fenced.size === 0) await this.pull(job, source);
  }

  /** The snapshot's source may have missed writes. One sent with `w` 1 may be on any one replica, so all are asked. */
  private async catchUp(job: Job): Promise<void> {
    const { self, store, maps, membership } = this.parts;
    if (!job.isNewcomer) {
      await store.sync();
      store.damage.check(job.range);
      job.fenced.add(self);
    }
    let failure: unknown;
    // Side by side, large pulls would each bring what the copy lacks. Small ones mostly find nothing to bring.
    for (const left = this.unasked(job); left.length > 0; ) {
      const pulls = left.splice(0, job.isLarge ? 1 : left.length).map((source) => this.pull(job, source));
      for (const outcome of await Promise.allSettled(pulls)) {
        if (outcome.status === "fulfilled") continue;
        if (hasCode(outcome.reason, "stale-map")) throw outcome.reason;
        failure = outcome.reason;
      }
    }
    const needed = sourcesNeeded(maps.current, job.range);
    if (job.fenced.size >= needed) return;
    const missing = sourcesOf(maps.current, job.range).filter((peer) => !job.fenced.has(peer));
    const names = missing.map((peer) => membership.address(peer) ?? peer).join(", ");
    const reason = `A range must be copied from ${needed} of its replicas, and there is no answer from ${names}`;
    throw failure ?? new SourcesDown("unavailable", `${reason}: start them, or see "ringlet recover" if they are lost`);
  }

  /** In random order, which spreads the snapshots over the sources. */
  private unasked({ range, fenced }: Job): PeerId[] {
    const { maps, membership, random } = this.parts;
    const sources = sourcesOf(maps.current, range).filter((peer) => !fenced.has(peer));
    return shuffled(random, sources).filter((peer) => membership.liveness(peer) !== "dead");
  }

  /** A source answers only once it has stored this generation and drained what it accepted before: its barrier. */
  private async pull(job: Job, peer: PeerId): Promise<void> {
    const { range, fenced } = job;
    const { maps, membership } = this.parts;
    const pace = this.throttle.pacer(peer, range);
    const onBytes = async (bytes: number, items: number): Promise<void> => {
      this.bytes += bytes;
      job.bytes += bytes;
      this.items += items;
      if (items > 0) this.stuck = false;
      await pace(bytes);
      if (maps.current.rebalance.paused) throw PAUSED;
    };
    const { isLarge } = job;
    const onLarge = (): void => {
      if (isLarge) return;
      job.isLarge = true;
      throw LARGE;
    };
    try {
      const isGentle = (): boolean => this.throttle.mustYield(peer);
      await reconcile(this.parts, { ...scopeOf(range), peer, direction: "pull", onBytes, onLarge, isGentle });
    } catch (error) {
      if (hasCode(error, "stale-map")) throw error;
      throw new RingletError("unavailable", `Could not copy from ${membership.address(peer)}: ${messageOf(error)}`);
    }
    fenced.add(peer);
  }
}
