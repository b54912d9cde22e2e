import { nextTurn } from "../base/clock.js";
import { invalid } from "../base/errors.js";
import { MAX_PAGE_ITEMS } from "../base/limits.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { digestOf, type StoredItem } from "../model/record.js";
import {
  type Answer,
  compareCall,
  deliverCall,
  type Offer,
  offerCall,
  type Scope,
  type Summary,
} from "../protocol/reconcile.js";
import type { PeerId } from "../ring/cluster-map.js";
import { type Position, piecesOf, type Span, successor } from "../ring/position.js";
import { pageOf } from "../storage/paging.js";
import { drain, mergePage, type PageNeeds, rangeOf, readUnpurged } from "./pages.js";

export interface ReconcileOptions extends Scope {
  readonly peer: PeerId;
  readonly direction: "pull" | "push" | "both";
  /** Hears of each page of records, and is awaited before the next. */
  readonly onBytes?: ((bytes: number, items: number) => Promise<void> | void) | undefined;
  /** While this holds, the work is done in small steps, one at a time, and `onBytes` is awaited after each. */
  readonly isGentle?: (() => boolean) | undefined;
  /** Called before any record is read, if the copies differ and either has more than a few items. It may throw. */
  readonly onLarge?: (() => void) | undefined;
  /** Gets this peer's records that the other does not hold exactly, and is awaited before the other's are merged. */
  readonly onUnmatched?: ((items: readonly StoredItem[]) => Promise<void>) | undefined;
}

type Needs = PageNeeds & Pick<Parts, "bulk">;

/** A span whose two copies differ. */
interface Difference {
  readonly span: Span;
  readonly ours: number;
  readonly theirs: number;
}

const FAN_OUT = 16;
/** For a span this small, sending a digest of each record costs less than dividing it again. */
export const FEW_ITEMS = 48;
/** Differences worked on at once, which bounds the pages in memory. */
const LANES = 8;
/** A gentle page delays a request by well under a millisecond. */
export const GENTLE_PAGE_ITEMS = 128;
/** A span of up to this many items, all of whose pieces differ, is cheaper to go through than to narrow. */
const DENSE_ITEMS = 16 * MAX_PAGE_ITEMS;

/**
 * Resolves once all that the source had accepted when this began is merged into the receiver, on disk. Each position
 * is passed once, so live writes cannot keep it going. Rejects with `stale-map` if either side leaves the generation.
 */
export function reconcile(parts: Needs, options: ReconcileOptions): Promise<void> {
  return new Reconciliation(parts, options).run();
}

/** Those of a page's items that the peer does not hold exactly. Nothing is copied. */
export async function unmatchedBy(
  parts: Needs,
  peer: PeerId,
  generation: number,
  items: readonly StoredItem[],
): Promise<StoredItem[]> {
  const unmatched: StoredItem[] = [];
  for (let left = items; left.length > 0; ) {
    const span = { start: (left[0] as StoredItem).position, end: successor((left.at(-1) as StoredItem).position) };
    const offer = { span, generation, digests: left.map(digestOfItem), wantsItems: false, limit: MAX_PAGE_ITEMS };
    const { until, unknown } = await parts.bulk.ask(peer, offerCall, offer);
    if (until <= span.start) throw invalid("A reply left the span asked for");
    const covered = left.filter(({ position }) => position < until);
    unmatched.push(...unknown.flatMap((index) => covered[index] ?? []));
    left = left.slice(covered.length);
  }
  return unmatched;
}

/** The answering side keeps no state, so a caller that vanishes leaves nothing behind. */
export function serveReconcile(parts: Parts): void {
  parts.handlers.serve(compareCall, async (comparison) => {
    await drain(parts, comparison);
    return digestsOf(parts, comparison, piecesOf(comparison.span, comparison.cuts));
  });
  parts.handlers.serve(offerCall, async (offer) => {
    await drain(parts, offer);
    if (parts.store.isTurnSpent) await parts.store.freshTurn();
    return answer(parts, offer);
  });
  parts.handlers.serve(deliverCall, async (delivery) => {
    await parts.maps.reach(delivery.generation, TIMEOUT_MS.mapWait);
    await mergePage(parts, delivery);
  });
}

/** A piece that cuts through a Merkle leaf takes a scan, so on a slow disk they take several turns. */
async function digestsOf(parts: PageNeeds, scope: Scope, pieces: readonly Span[]): Promise<Summary[]> {
  const digests: Summary[] = [];
  for (const piece of pieces) {
    if (parts.store.isTurnSpent) await parts.store.freshTurn();
    rangeOf(parts, scope);
    digests.push(parts.store.digest(piece));
  }
  return digests;
}

function answer(parts: PageNeeds, offer: Offer): Answer {
  const { items, covered } = readUnpurged(parts, offer, offer.limit);
  const unmatched = new Map(offer.digests.map((digest, index) => [digest, index]));
  const notOffered = items.filter((item) => unmatched.size === 0 || !unmatched.delete(digestOfItem(item)));
  return { until: covered.end, unknown: [...unmatched.values()], items: offer.wantsItems ? notOffered : [] };
}

class Reconciliation {
  private readonly pulls: boolean;
  private readonly pushes: boolean;

  constructor(
    private readonly parts: Needs,
    private readonly options: ReconcileOptions,
  ) {
    this.pulls = options.direction !== "push";
    this.pushes = options.direction !== "pull";
  }

  async run(): Promise<void> {
    await drain(this.parts, this.options);
    const stack = await this.compare(this.options.span, []);
    if (stack.some(({ ours, theirs }) => Math.max(ours, theirs) > FEW_ITEMS)) this.options.onLarge?.();
    while (stack.length > 0) {
      // Waits for every lane, so that nothing is still being merged when the caller hears of a failure.
      const lanes = this.isGentle ? 1 : LANES;
      const outcomes = await Promise.allSettled(stack.splice(-lanes).map((difference) => this.mend(difference)));
      for (const outcome of outcomes) {
        if (outcome.status === "rejected") throw outcome.reason;
        stack.push(...outcome.value);
      }
    }
  }

  private get isGentle(): boolean {
    return this.options.isGentle?.() ?? false;
  }

  /** Mends the difference, or returns the smaller ones that it consists of. */
  private async mend(difference: Difference): Promise<Difference[]> {
    const cuts = await this.cutsOf(difference);
    if (!cuts) return [];
    if (cuts.length > 0) {
      const smaller = await this.compare(difference.span, cuts);
      if (this.isGentle) await this.options.onBytes?.(0, 0);
      if (difference.ours > DENSE_ITEMS || cuts.length < FAN_OUT / 2 || smaller.length <= cuts.length) return smaller;
    }
    await this.exchange(difference);
    return [];
  }

  /** Empty when narrowing would cost more than it saves, and absent if the difference is gone. */
  private async cutsOf({ span, ours, theirs }: Difference): Promise<Position[] | undefined> {
    const gap = Math.abs(ours - theirs);
    const fewer = Math.min(ours, theirs);
    if (fewer <= FEW_ITEMS || gap > fewer * FAN_OUT) return [];
    const { store } = this.parts;
    if (store.isTurnSpent) await store.freshTurn();
    const boundaries = store.divide(span, FAN_OUT);
    if (boundaries.length > 0 || gap > FAN_OUT / 2) return boundaries;
    // From here on, records are read. Under load, most differences were writes on their way, which have now arrived.
    if ((await this.compare(span, [])).length === 0) return undefined;
    if (store.isTurnSpent) await store.freshTurn();
    const { items } = pageOf(store, span);
    const step = Math.max(FEW_ITEMS / 2, Math.ceil(items.length / FAN_OUT));
    return items.filter((_, at) => at > 0 && at % step === 0).map(({ position }) => position);
  }

  private async compare(span: Span, cuts: readonly Position[]): Promise<Difference[]> {
    const { parts, options } = this;
    const summaries = await parts.bulk.ask(options.peer, compareCall, { ...this.scope(span), cuts });
    if (summaries.length !== cuts.length + 1) throw invalid("A comparison's reply is incomplete");
    const pieces = piecesOf(span, cuts);
    const digests = await digestsOf(parts, options, pieces);
    return pieces.flatMap((piece, at) => {
      const ours = digests[at] as Summary;
      const theirs = summaries[at] as Summary;
      const oursMatter = this.pushes || options.onUnmatched !== undefined;
      const hasSource = (oursMatter && ours.count > 0) || (this.pulls && theirs.count > 0);
      const differs = ours.fingerprint !== theirs.fingerprint || ours.count !== theirs.count;
      return hasSource && differs ? { span: piece, ours: ours.count, theirs: theirs.count } : [];
    });
  }

  private async exchange({ span, theirs }: Difference): Promise<void> {
    const { parts, options } = this;
    for (let start = span.start, limit = MAX_PAGE_ITEMS; start < span.end; await nextTurn(parts.clock)) {
      if (parts.store.isTurnSpent) await parts.store.freshTurn();
      const most = this.isGentle ? GENTLE_PAGE_ITEMS : MAX_PAGE_ITEMS;
      const page = readUnpurged(parts, this.scope({ start, end: span.end }), Math.min(limit, most));
      const scope = this.scope({ start, end: page.covered.end });
      if (theirs === 0) {
        await options.onUnmatched?.(page.items);
        if (this.pushes) await this.push(scope, page.items);
        start = page.covered.end;
        continue;
      }
      const offer = { ...scope, digests: page.items.map(digestOfItem), wantsItems: this.pulls, limit: most };
      const { until, unknown, items } = await parts.bulk.ask(options.peer, offerCall, offer);
      if (until <= start || until > page.covered.end) throw invalid("A reply left the span asked for");
      const covered = page.items.filter(({ position }) => position < until);
      const lacking = unknown.flatMap((index) => covered[index] ?? []);
      if (options.onUnmatched) await options.onUnmatched(lacking);
      await this.pull(scope, items);
      if (this.pushes) await this.push(scope, lacking);
      if (this.isGentle) await options.onBytes?.(0, 0);
      // Where they have far more than we do, a full page of digests would be offered again and again.
      limit = Math.min(MAX_PAGE_ITEMS, covered.length * 2 + FEW_ITEMS);
      start = until;
    }
  }

  private async pull(scope: Scope, items: readonly StoredItem[]): Promise<void> {
    if (items.length === 0) return;
    await mergePage(this.parts, { ...scope, items });
    await this.options.onBytes?.(bytesOf(items), items.length);
  }

  private async push(scope: Scope, items: readonly StoredItem[]): Promise<void> {
    if (items.length === 0) return;
    await this.parts.bulk.ask(this.options.peer, deliverCall, { ...this.scope(scope.span), items });
    await this.options.onBytes?.(bytesOf(items), items.length);
  }

  /** Throws if this peer has left the generation. */
  private scope(span: Span): Scope {
    return { span, generation: rangeOf(this.parts, this.options).generation };
  }
}

function digestOfItem({ position, record }: StoredItem): number {
  return digestOf(record, position);
}

function bytesOf(items: readonly StoredItem[]): number {
  return items.reduce((sum, { position, record }) => sum + position.length + record.length, 0);
}
