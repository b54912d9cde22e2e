import type { Agreement } from "../agreement/agreement.js";
import { sleep } from "../base/clock.js";
import { MAX_PAGE_ITEMS } from "../base/limits.js";
import type { Parts } from "../forwarding/parts.js";
import { HINT_SPAN, hintSpan, TABLES_SPAN } from "../model/key-space.js";
import type { RepairReport } from "../protocol/repair.js";
import type { Hints } from "../replication/hints.js";
import type { Owner } from "../replication/strong/owner.js";
import { type ClusterMap, type PeerId, type Range, rangesOf } from "../ring/cluster-map.js";
import { tableSpan } from "../ring/position.js";
import { AntiEntropy } from "./anti-entropy.js";
import { Evidence } from "./evidence.js";
import { rangesHeldBy, serveFingerprints } from "./fingerprints.js";
import { keepHintsDelivered } from "./hint-delivery.js";
import { Mender, type Reindexer } from "./mender.js";
import { scopeOf } from "./pages.js";
import { Purge, purgeMembersOf } from "./purge.js";
import { reconcile } from "./reconcile.js";
import { Round } from "./round.js";
import { TombstoneCollector } from "./tombstone-collector.js";

/** All that a peer does to heal its data unasked: hints, anti-entropy, purges and the mending of damage. */
export class Repair {
  readonly mender: Mender;
  private readonly antiEntropy: AntiEntropy;

  constructor(
    private readonly parts: Parts & { readonly hints: Hints },
    private readonly agreement: Agreement,
    indexes: Reindexer,
  ) {
    this.antiEntropy = new AntiEntropy(parts);
    this.mender = new Mender(parts, agreement, indexes, () => this.antiEntropy.owe());
  }

  start(owner: Owner): void {
    const { parts, agreement, antiEntropy } = this;
    this.align(parts.maps.current);
    parts.maps.onChange((map, previous) => haveSameTokens(map, previous) || this.align(map));
    serveFingerprints(parts);
    owner.learning.pull = (range, peer) => pullGently(parts, range, peer);
    antiEntropy.start();
    this.mender.start();
    keepHintsDelivered(parts, () => antiEntropy.owe());
    new TombstoneCollector(parts).start();
    new Purge(parts, agreement, new Evidence(parts, owner)).start();
  }

  /** A round over this peer's ranges, or those of one table, for the caller to run and watch. */
  round(tableId?: number): Round {
    const { maps, self } = this.parts;
    const tables = maps.current.tables.filter(({ id }) => id === (tableId ?? id));
    return new Round(this.parts, rangesHeldBy({ ...maps.current, tables }, self));
  }

  report(): RepairReport {
    const { self, maps, store, membership } = this.parts;
    const { isCaughtUp, failure } = this.antiEntropy;
    const unpurged = maps.current.tables.reduce((sum, { id }) => sum + store.summarize(tableSpan(id)).dead, 0);
    const absent = purgeMembersOf(maps.current).filter((peer) => membership.liveness(peer) === "dead");
    return {
      peer: self,
      hints: store.totals(HINT_SPAN).count,
      standInCopies: store.totals(hintSpan("standIn", { start: "", end: "\xff" })).count,
      caughtUp: isCaughtUp,
      failure: isCaughtUp ? undefined : failure,
      unpurged,
      purgeWaitsFor: unpurged > 0 ? absent : [],
    };
  }

  /** With a Merkle leaf boundary at every token, the digests of a range and of a table's hints cost no scan. */
  private align(map: ClusterMap): void {
    const tables = [TABLES_SPAN, ...map.tables.map(({ id }) => tableSpan(id))];
    const spans = [HINT_SPAN, ...tables.flatMap((span) => [span, hintSpan("missed", span), hintSpan("standIn", span)])];
    const starts = rangesOf(map).map(({ start }) => start);
    this.parts.store.align(starts.concat(spans.flatMap(({ start, end }) => [start, end])));
  }
}

function pullGently(parts: Parts, range: Range, peer: PeerId): Promise<void> {
  const { clock, store } = parts;
  let resumedAt = clock.elapsed();
  const isLarge = store.totals(range).count > MAX_PAGE_ITEMS;
  const onBytes = async (): Promise<void> => {
    await sleep(clock, store.spareTime.report("move", resumedAt));
    resumedAt = clock.elapsed();
  };
  return reconcile(parts, { ...scopeOf(range), peer, direction: "pull", onBytes, isGentle: () => isLarge });
}

function haveSameTokens(map: ClusterMap, previous: ClusterMap): boolean {
  const [ranges, before] = [rangesOf(map), rangesOf(previous)];
  return ranges.length === before.length && ranges.every(({ start }, at) => start === before[at]?.start);
}
