import { TIMEOUT_MS } from "../base/timings.js";
import { rangeOfGeneration } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import { hintSpan } from "../model/key-space.js";
import { liveUntil } from "../model/record.js";
import {
  convergeCall,
  type EvidenceRequest,
  fenceCall,
  type RangeName,
  type Survey,
  surveyCall,
} from "../protocol/purge.js";
import type { Owner } from "../replication/strong/owner.js";
import { type Range, tableAt } from "../ring/cluster-map.js";
import { type Position, tableSpan } from "../ring/position.js";
import { isPlainlyLive, pagesWithDead, summariesOf } from "./dead-records.js";
import { isAtRest } from "./purge-level.js";
import { Round } from "./round.js";

/** In one purge, so that expiring them does not hold it up. The rest wait for the next. */
const MAX_STRONG_EXPIRIES = 50_000;

/** One member's answers to the peer that drives a purge. */
export class Evidence {
  constructor(
    private readonly parts: Parts,
    private readonly owner: Owner,
  ) {
    const { handlers } = parts;
    handlers.serve(surveyCall, (expiredBy) => this.survey(expiredBy));
    handlers.serve(fenceCall, (request) => this.fence(request));
    handlers.serve(convergeCall, (request) => this.converge(request));
  }

  async survey(expiredBy: number): Promise<Survey> {
    const { parts } = this;
    const ranges: Survey["ranges"] = [];
    await parts.store.counted;
    for (const { id, ring } of parts.maps.current.tables) {
      if (parts.store.isTurnSpent) await parts.store.freshTurn();
      if (isPlainlyLive(parts, tableSpan(id), expiredBy)) continue;
      for (const range of ring.filter((one) => one.replicas[0] === parts.self && this.canVouchFor(one))) {
        const totals = { ...nameOf(range), count: 0, dead: 0, highestDeadTime: 0 };
        for await (const [, { count, dead, highestDeadTime }] of summariesOf(parts, range, expiredBy)) {
          totals.count += count;
          totals.dead += dead;
          totals.highestDeadTime = Math.max(totals.highestDeadTime, highestDeadTime);
        }
        if (totals.dead > 0) ranges.push(totals);
      }
    }
    return { now: Math.max(0, Math.floor(parts.clock.now())), ranges };
  }

  /** The ranges with no stand-in's copy here. Even a recent copy may revive a deleted version, as its sibling. */
  async fence(request: EvidenceRequest): Promise<RangeName[]> {
    const { store } = this.parts;
    const ranges = await this.rangesNamed(request);
    await store.sync();
    // Counting may itself find damage.
    const isClear = (range: Range): boolean => store.totals(hintSpan("standIn", range)).count === 0;
    return ranges.filter((range) => isClear(range) && this.canVouchFor(range)).map(nameOf);
  }

  async converge(request: EvidenceRequest): Promise<RangeName[]> {
    const { parts } = this;
    let ranges = (await this.rangesNamed(request)).filter((range) => range.replicas[0] === parts.self);
    // Until the first round brings it the tombstone, a replica can send a stand-in a new write with the deleted version
    // as its sibling. The second round spreads that write, and a record with a live version keeps its tombstone.
    for (let rounds = 0; rounds < 2; rounds++) {
      const { failures } = await new Round(parts, ranges).run();
      ranges = ranges.filter((range) => !failures.has(range));
    }
    await this.expireStrongItems(ranges, request.expiredBy);
    return ranges.map(nameOf);
  }

  private async rangesNamed({ epoch, ranges }: EvidenceRequest): Promise<Range[]> {
    await this.parts.maps.reach(epoch, TIMEOUT_MS.mapWait);
    const found = ranges.map(({ start, generation }) => rangeOfGeneration(this.parts, { position: start, generation }));
    return found.flatMap((range) => (range && this.canVouchFor(range) ? range : []));
  }

  /** A lost span may hide old versions, or lack tombstones that this peer once confirmed. */
  private canVouchFor(range: Range): boolean {
    const { damage } = this.parts.store;
    return isAtRest(range) && !damage.touches(range) && !damage.touches(hintSpan("standIn", range));
  }

  /** A read makes the owner commit an expired item's tombstone, which a later purge can take. */
  private async expireStrongItems(ranges: readonly Range[], expiredBy: number): Promise<void> {
    const { parts } = this;
    const read = (position: Position): Promise<unknown> =>
      new Promise((reply, fail) => this.owner.submit(position, { change: undefined, caller: { reply, fail } }));
    let left = MAX_STRONG_EXPIRIES;
    for (const range of ranges.filter(({ start }) => tableAt(parts.maps.current, start)?.options.strong)) {
      for await (const page of pagesWithDead(parts, range, expiredBy)) {
        const expired = page.filter(({ record }) => liveUntil(record) > 0 && liveUntil(record) <= expiredBy);
        await Promise.allSettled(expired.map(({ position }) => read(position)));
        left -= expired.length;
        if (left <= 0) return;
      }
    }
  }
}

function nameOf({ start, generation }: Range): RangeName {
  return { start, generation };
}
