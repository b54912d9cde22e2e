import { BackgroundTask } from "../base/background-task.js";
import { hasCode, invariant, messageOf, RingletError } from "../base/errors.js";
import { STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { hintSpan } from "../model/key-space.js";
import { lossesOf } from "../repair/losses.js";
import { scopeOf } from "../repair/pages.js";
import { FEW_ITEMS, GENTLE_PAGE_ITEMS, reconcile } from "../repair/reconcile.js";
import type { Hints } from "../replication/hints.js";
import {
  type ClusterMap,
  droppedSpans,
  holdersOf,
  type PeerId,
  type Range,
  rangesOf,
  tableAt,
} from "../ring/cluster-map.js";
import { overlaps } from "../ring/position.js";
import { majority } from "../ring/quorum.js";
import { sourcesOf } from "../ring/sources.js";
import { rangeOfVersion } from "./evidence.js";
import type { MoveReporter } from "./move-reporter.js";
import { LIGHT_BYTES, SMALL_SLOTS } from "./slots.js";
import type { Throttle } from "./throttle.js";

/** Frees what this peer no longer owns. It works from the map alone, so a restart changes nothing. */
export class Cleaner {
  /** One map's ranges at a time: a drop still running after another had been reported could erase the range's return. */
  private readonly ranges: BackgroundTask;
  private readonly tables: BackgroundTask;

  constructor(
    private readonly parts: Parts & { readonly hints: Hints },
    private readonly throttle: Throttle,
    private readonly reporter: MoveReporter,
  ) {
    this.ranges = new BackgroundTask(parts, "give up a range", () => this.dropRanges());
    this.tables = new BackgroundTask(parts, "free a dropped table", () => this.dropTables());
  }

  get pending(): Range[] {
    const { self, maps } = this.parts;
    return rangesOf(maps.current).filter((range) => range.former.includes(self) && !this.reporter.hasDropped(range));
  }

  get error(): string | undefined {
    return this.ranges.error ?? this.tables.error;
  }

  follow(previous: ClusterMap | undefined): void {
    const ids = new Set(this.parts.maps.current.tables.map(({ id }) => id));
    this.ranges.wake();
    if (!previous?.tables.every(({ id }) => ids.has(id))) this.tables.wake();
  }

  private async dropRanges(): Promise<void> {
    const { store, maps } = this.parts;
    const isSmall = ({ count, bytes }: { count: number; bytes: number }): boolean =>
      count <= FEW_ITEMS && bytes <= LIGHT_BYTES;
    let failure: unknown;
    // Each drop brings a flush. Small ranges take little room, so they wait for the end of a large rebalance, and share them.
    const defersSmall = rangesOf(maps.current).filter(({ next }) => next).length > SMALL_SLOTS;
    const left = this.pending.filter((range) => !defersSmall || !isSmall(store.totals(range)));
    while (left.length > 0) {
      const isAlone = (range: Range): boolean => !isSmall(store.totals(range)) || !this.throttle.isFree(range.replicas);
      const alone = left.slice(0, SMALL_SLOTS).findIndex(isAlone);
      const together = left.splice(0, alone < 0 ? SMALL_SLOTS : Math.max(1, alone));
      // A range whose replicas are down must not hold up the rest.
      for (const outcome of await Promise.allSettled(together.map((range) => this.giveUp(range)))) {
        if (outcome.status === "rejected" && (!failure || !hasCode(outcome.reason, "stale-map")))
          failure = outcome.reason;
      }
    }
    if (failure) throw failure;
  }

  private async giveUp(range: Range): Promise<void> {
    const { self, store, maps, hints } = this.parts;
    invariant(!holdersOf(range).includes(self), "never to drop a range that this peer holds");
    await store.sync();
    if (store.totals(range).count > 0) {
      await this.handOver(range);
      const pace = this.throttle.pacer(self, range);
      const beforeSlice = async (): Promise<number | undefined> => {
        if (!this.throttle.mustYield(self)) return undefined;
        await pace(0);
        return GENTLE_PAGE_ITEMS;
      };
      // A recovery can make this peer a replica again, and what is left here may then be the only copy.
      const isDue = (): boolean => rangeOfVersion(maps.current, range) !== undefined;
      if (isDue()) await store.dropSpan(range, beforeSlice, isDue);
      if (!isDue()) throw STALE_MAP;
    }
    // A leaver is gone once its last range is, and the writes that it stands in for would go with it.
    if (!hints.mayStandIn && store.totals(hintSpan("standIn", { start: "", end: "\xff" })).count > 0) {
      throw new RingletError("unavailable", "It still holds writes for replicas that it cannot reach: start them");
    }
    this.reporter.dropped(range);
  }

  /**
   * A write acknowledged by less than a majority may exist only here, so the copy is pushed before it is dropped. In a
   * strong table, a record that exists only here was never committed, and pushing it could overturn what reads have
   * shown. There the replicas need only say that their copies are whole, so that this one is kept if they are lost.
   */
  private async handOver(range: Range): Promise<void> {
    const { maps, membership } = this.parts;
    const receivers = sourcesOf(maps.current, range);
    const push = async (peer: PeerId): Promise<void> => {
      if (tableAt(maps.current, range.start)?.options.strong) {
        const { spans } = await lossesOf(this.parts, peer);
        if (spans.some((span) => overlaps(span, range))) throw new RingletError("unavailable", "A copy is damaged");
        return;
      }
      const onBytes = this.throttle.pacer(peer, range);
      const isGentle = (): boolean => this.throttle.mustYield(peer);
      return reconcile(this.parts, { ...scopeOf(range), peer, direction: "push", onBytes, isGentle });
    };
    // Side by side, as every write since the cutover is one more difference to go through.
    const living = receivers.filter((peer) => membership.liveness(peer) !== "dead");
    const outcomes = await Promise.allSettled(living.map(push));
    const failures = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    if (failures.some((failure) => hasCode(failure, "stale-map"))) throw STALE_MAP;
    const taken = outcomes.length - failures.length;
    if (taken >= majority(receivers.length)) return;
    const reason = failures.length > 0 ? messageOf(failures[0]) : "the others are dead";
    throw new RingletError("unavailable", `Only ${taken} of its ${receivers.length} replicas took it over: ${reason}`);
  }

  private async dropTables(): Promise<void> {
    const { store, maps } = this.parts;
    await store.sync();
    for (const span of droppedSpans(maps.current)) if (store.totals(span).count > 0) await store.dropSpan(span);
  }
}
