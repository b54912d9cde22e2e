// Making one lost span of one range right again, from the range's other replicas.
import { nextTurn, sleep } from "../base/clock.js";
import { hasCode, RingletError } from "../base/errors.js";
import { shuffled } from "../base/random.js";
import type { Parts } from "../forwarding/parts.js";
import { highestTimeOf, type StoredItem } from "../model/record.js";
import { holdersOf, type PeerId, type Range, tableAt } from "../ring/cluster-map.js";
import { isEmpty, remainderOf, type Span, tableIdOf } from "../ring/position.js";
import { type Sourced, sourcesOf, sourcesToMend } from "../ring/sources.js";
import { pageOf } from "../storage/paging.js";
import { changeEach, rangeOf, scopeOf } from "./pages.js";
import { reconcile, unmatchedBy } from "./reconcile.js";

/** What an operator has allowed for a span, if anything: see `Acceptance`. */
export type Leave = () => "keep" | "serve" | undefined;

/**
 * Damage can uncover old versions, and one whose tombstone has been purged would revive its key. No purge goes past
 * the range's mark. Its purge level would not do as the bound, since a merge of two ranges lowers that.
 */
export function mayBePurged({ record }: StoredItem, range: Range): boolean {
  return highestTimeOf(record) <= range.mark;
}

/** Resolves once this peer has all that it may have acknowledged in the piece, and nothing that could revive a key. */
export async function refill(parts: Parts, range: Range, piece: Sourced, leave: Leave): Promise<void> {
  const { self, maps, store, clock, random } = parts;
  // A table's last range ends just past the next table's id. No item lies in that gap, and no source would answer for it.
  if (tableIdOf(piece.start) !== tableIdOf(range.start)) return;
  const needed = leave() === "serve" ? 0 : sourcesToMend(maps.current, range, self);
  if (piece.sources.length < needed) throw tooFewCopies(parts, range, piece.sources, needed);
  const unguarded = { ...parts, store: store.unguarded };
  // In a strong table, a record that no source has was never committed, and could overturn what reads have shown. In a
  // quorum table a recent one may be the only copy of a write that asked for no more.
  const isStrong = tableAt(maps.current, range.start)?.options.strong;
  const mayBeStale = (item: StoredItem): boolean => !leave() && (isStrong || mayBePurged(item, range));
  const dropStale = (items: readonly StoredItem[]): Promise<void> =>
    changeEach(unguarded, items, () => {
      rangeOf(parts, scopeOf(range));
      return (item) => {
        if (mayBeStale(item)) store.unguarded.drop(item.position);
      };
    });

  // A former replica serves nothing, and hands over what is left.
  if (!holdersOf(range).includes(self)) {
    await eachPage(parts, piece, dropStale);
    rangeOf(parts, scopeOf(range));
    return;
  }
  let began = clock.elapsed();
  const onBytes = async (): Promise<void> => {
    if (store.spareTime.isBusy()) await sleep(clock, store.spareTime.report("mend", began));
    began = clock.elapsed();
  };
  const scope = { span: piece, generation: range.generation };
  let pulled = 0;
  let failure: unknown;
  for (const peer of shuffled(random, piece.sources)) {
    // This source may only have missed a write. If the one other peer that has it were lost before its turn, dropping
    // the record here would have destroyed the last copy.
    const dropUnheld = async (items: readonly StoredItem[]): Promise<void> => {
      let unheld = items.filter(mayBeStale);
      let spare = piece.sources.length - needed;
      for (const other of piece.sources.filter((source) => source !== peer)) {
        unheld = await unmatchedBy(unguarded, other, range.generation, unheld).catch((error: unknown) => {
          if (spare-- === 0) throw error;
          return unheld;
        });
      }
      await dropStale(unheld);
    };
    // A stale version must go before any merge, or it could stay on as the sibling of a later write.
    const onUnmatched = pulled === 0 ? dropUnheld : undefined;
    try {
      await reconcile(unguarded, { ...scope, peer, direction: "pull", onBytes, onUnmatched });
      pulled++;
    } catch (error) {
      if (hasCode(error, "stale-map") || needed === 0) throw error;
      failure = error;
    }
  }
  if (pulled < needed) throw failure;
}

/** Goes through what is left in a lost span. */
export async function eachPage(
  { store, clock }: Pick<Parts, "store" | "clock">,
  span: Span,
  handle: (items: readonly StoredItem[]) => Promise<void>,
): Promise<void> {
  for (let left = span; !isEmpty(left); await nextTurn(clock)) {
    if (store.isTurnSpent) await store.freshTurn();
    const { items, covered } = pageOf(store.unguarded, left);
    await handle(items);
    left = remainderOf(left, covered, false);
  }
}

function tooFewCopies(parts: Parts, range: Range, good: readonly PeerId[], needed: number): RingletError {
  const { self, maps, membership } = parts;
  const missing = sourcesOf(maps.current, range).filter((peer) => peer !== self && !good.includes(peer));
  const names = missing.map((peer) => membership.address(peer) ?? peer).join(", ");
  const why = missing.length > 0 ? `there is none from ${names}` : "no other replica is left";
  const want = needed === 1 ? "a good copy" : `${needed} good copies`;
  return new RingletError(
    "unavailable",
    `It needs ${want}, and ${why}. If no more will come, "ringlet recover" accepts what remains`,
  );
}
