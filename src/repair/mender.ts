import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask, retryDelay } from "../base/background-task.js";
import { sleep } from "../base/clock.js";
import { hasCode, messageOf, RingletError } from "../base/errors.js";
import { REPAIR_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { HINT_PREFIXES, hintSpan, PROMISE_PREFIX, TABLES_SPAN } from "../model/key-space.js";
import type { StoredItem } from "../model/record.js";
import { type Acceptance, acceptHereCall, lossesCall } from "../protocol/mending.js";
import { type PeerId, type Range, rangeAt, tableAt } from "../ring/cluster-map.js";
import { overlaps, partsOutside, type Span, spanAt } from "../ring/position.js";
import { renewRanges } from "../ring/range-edits.js";
import { keepersOf } from "../ring/recovery-edits.js";
import { bySource, sourcesOf } from "../ring/sources.js";
import { lossesOf, ownLosses } from "./losses.js";
import { type LostPiece, lostPieces } from "./lost-pieces.js";
import { changeEach } from "./pages.js";
import { eachPage, mayBePurged, refill } from "./refill.js";

/** A small piece spends its time on round trips and syncs, which those that are mended together share. */
const PIECES_AT_ONCE = 8;

export interface Reindexer {
  /** Called for each span just before it is served again. */
  reindex(span: Span): Promise<void>;
}

/** Makes this peer's lost spans right, in place, and has the store serve them again. */
export class Mender {
  private mended = 0;
  /** What `settle` gave for the losses that the latest new generations came after. */
  private fenced: number | undefined = undefined;
  private waitsFor: string | undefined = undefined;
  /** It lapses with `Store.losses`, as the operator has not seen any later damage. */
  private accepted: (Acceptance & { readonly losses: number }) | undefined = undefined;
  private readonly task: BackgroundTask;

  constructor(
    private readonly parts: Parts,
    private readonly agreement: Agreement,
    private readonly indexes: Reindexer,
    private readonly oweRound: () => void,
  ) {
    const retryMs = (failures: number): number => Math.min(retryDelay(failures), REPAIR_MS.mendRetry);
    this.task = new BackgroundTask(parts, "mend a lost span", () => this.mendAll(), retryMs);
  }

  start(): void {
    const { handlers, store } = this.parts;
    handlers.serve(lossesCall, () => ownLosses(this.parts));
    handlers.serve(acceptHereCall, (acceptance) => this.accept(acceptance));
    store.damage.onLoss(() => this.task.wake());
    if (store.damage.lost.length > 0) this.task.wake();
  }

  /** `mended` counts spans since the start. `waitsFor` is why the latest attempt left some lost. */
  report(): { mended: number; waitsFor?: string | undefined } {
    const { mended, waitsFor } = this;
    return this.parts.store.damage.lost.length > 0 ? { mended, waitsFor } : { mended };
  }

  /** Takes an operator's word that these spans are as good as they will get. */
  async accept(acceptance: Acceptance): Promise<void> {
    const { store, clock } = this.parts;
    this.accepted = { ...acceptance, losses: store.losses };
    if (acceptance.step === "keep") return;
    if (store.damage.stateLoss !== undefined) await store.damage.regainState();
    this.task.wake();
    const deadline = clock.elapsed() + REPAIR_MS.acceptWait;
    while (clock.elapsed() < deadline && acceptance.spans.some((span) => store.damage.touches(span))) {
      await sleep(clock, REPAIR_MS.firstRetry);
    }
  }

  /** Tries every piece, and then throws the last failure. */
  private async mendAll(): Promise<void> {
    const { store, log } = this.parts;
    if (store.damage.lost.length === 0) return;
    const settled = await this.fence().catch((error: unknown) => {
      this.waitsFor = messageOf(error);
      throw error;
    });
    let failure: unknown;
    const attempt = (span: Span, makeRight: () => Promise<void>): Promise<void> =>
      makeRight()
        .then(() => this.regain(span, settled))
        .catch((error: unknown) => {
          if (!failure || !hasCode(error, "stale-map")) failure = error;
        });
    const answers = new Map<PeerId, Promise<readonly Span[] | undefined>>();
    const mend = async (piece: LostPiece): Promise<void> => {
      const { range } = piece;
      if (!range) return attempt(piece, () => this.clear(piece));
      for (const part of bySource(piece, await this.askSources(range, answers))) {
        await attempt(part, () => refill(this.parts, range, part, () => this.leaveFor(part)));
      }
    };
    for (const stage of lostPieces(this.parts)) {
      while (stage.length > 0) await Promise.all(stage.splice(0, PIECES_AT_ONCE).map(mend));
    }
    this.waitsFor = failure && !hasCode(failure, "stale-map") ? messageOf(failure) : undefined;
    if (failure) throw failure;
    log.info({ spans: this.mended }, "All that this peer had lost to damage is mended");
  }

  /**
   * This peer may have acknowledged a write that is still on its way to the others, made a promise, or vouched for a
   * purge, and it has forgotten them. Under a new generation none of those can take effect any more.
   */
  private async fence(): Promise<number> {
    const { self, store } = this.parts;
    const { damage } = store;
    // With no trustworthy map, this peer cannot tell what it holds.
    if (damage.stateLoss !== undefined) throw new RingletError("unavailable", damage.stateLoss);
    const settled = await damage.settle();
    if (settled === this.fenced) return settled;
    const { lost } = damage;
    const isLost = (span: Span): boolean => lost.some((loss) => overlaps(loss, span));
    const hasCopies = damage.within(hintSpan("standIn", TABLES_SPAN)).some((span) => store.totals(span).count > 0);
    const isAffected = (range: Range): boolean =>
      (hasCopies && isLost(hintSpan("standIn", range))) ||
      (keepersOf(range).includes(self) && (isLost(range) || isLost(spanAt(PROMISE_PREFIX + range.start))));
    await this.agreement.change((map) => renewRanges(map, isAffected));
    this.fenced = settled;
    return settled;
  }

  /** The lost spans of each other replica that answers. A peer is asked once in each pass. */
  private async askSources(
    range: Range,
    answers: Map<PeerId, Promise<readonly Span[] | undefined>>,
  ): Promise<Map<PeerId, readonly Span[]>> {
    const { self, maps, reach } = this.parts;
    const peers = sourcesOf(maps.current, range).filter((peer) => peer !== self && reach.has(peer));
    for (const peer of peers.filter((peer) => !answers.has(peer))) {
      const answer = lossesOf(this.parts, peer).catch(() => undefined);
      answers.set(
        peer,
        answer.then((losses) => losses?.spans),
      );
    }
    const lost = await Promise.all(peers.map((peer) => answers.get(peer)));
    return new Map(peers.flatMap((peer, at) => (lost[at] ? [[peer, lost[at]]] : [])));
  }

  /** For a piece that no other peer has a copy of. */
  private async clear(piece: LostPiece): Promise<void> {
    const { store, maps, clock } = this.parts;
    // Below the promises, this is no range of this peer's, or else entries that are derived again.
    if (piece.start < PROMISE_PREFIX) return store.dropSpan(piece);
    // An old promise is of an earlier generation, and the hint of a missed write holds no value. Both are harmless.
    const isStale = (copy: StoredItem): boolean => {
      if (!copy.position.startsWith(HINT_PREFIXES.standIn)) return false;
      const position = copy.position.slice(HINT_PREFIXES.standIn.length);
      const table = tableAt(maps.current, position);
      return table !== undefined && mayBePurged(copy, rangeAt(table, position));
    };
    await eachPage(this.parts, piece, (items) =>
      changeEach({ store, clock }, items.filter(isStale), () => (copy) => store.unguarded.drop(copy.position)),
    );
  }

  private async regain(span: Span, settled: number): Promise<void> {
    await this.indexes.reindex(span);
    if (!(await this.parts.store.damage.regain(span, settled))) {
      throw new RingletError("unavailable", "More damage has been found");
    }
    this.mended++;
    // This peer refused writes meanwhile, and may have lost hints.
    this.oweRound();
  }

  private leaveFor(span: Span): Acceptance["step"] | undefined {
    const { accepted } = this;
    if (accepted?.losses !== this.parts.store.losses) return undefined;
    if (!accepted.spans.some((allowed) => overlaps(allowed, span))) return undefined;
    return partsOutside(span, accepted.spans).length === 0 ? accepted.step : "keep";
  }
}
