// Reading and merging records a page at a time, under one generation.

import { sleep } from "../base/clock.js";
import { hasCode, invalid, RingletError } from "../base/errors.js";
import { REPAIR_MS, TIMEOUT_MS } from "../base/timings.js";
import { rangeOfGeneration, STALE_MAP } from "../forwarding/generation.js";
import type { Parts } from "../forwarding/parts.js";
import type { Delivery, Scope } from "../protocol/reconcile.js";
import { holdersOf, type PurgeLevel, type Range } from "../ring/cluster-map.js";
import { contains, type Position } from "../ring/position.js";
import { pageOf, type StoredPage } from "../storage/paging.js";
import type { Records } from "../storage/records.js";
import { mayPurge } from "./purge-level.js";

/** `store` may be `Store.unguarded`. */
export type PageNeeds = Pick<Parts, "self" | "clock" | "maps"> & { readonly store: Records };

type Keyed = { readonly position: Position };

/** After this many, the store's `overloaded` is passed on. */
const MAX_BACKOFFS = 400;
/** Requests queue behind these for a slow disk. */
const FETCHED_AHEAD = 16;

export function scopeOf(range: Range): Scope {
  return { span: range, generation: range.generation };
}

/** Throws `stale-map` unless the current map has the span inside one range of this generation. */
export function rangeOf(parts: Pick<Parts, "maps">, { span, generation }: Scope): Range {
  const range = rangeOfGeneration(parts, { position: span.start, generation });
  if (!range || span.end > range.end) throw STALE_MAP;
  return range;
}

/** Resolves once this peer has stored the generation, and has on disk all that it accepted under earlier ones. */
export async function drain(parts: PageNeeds, scope: Scope): Promise<void> {
  await parts.maps.reach(scope.generation, TIMEOUT_MS.mapWait);
  rangeOf(parts, scope);
  await parts.store.sync();
}

/**
 * A page without the records that the range has purged, which are dropped on the way. Were they sent, replicas that
 * have not dropped them yet would keep giving them back to those that have.
 */
export function readUnpurged(parts: PageNeeds, scope: Scope, limit?: number): StoredPage {
  const { purged } = rangeOf(parts, scope);
  const page = pageOf(parts.store, scope.span, limit);
  if (!purged) return page;
  const doomed = new Set(page.items.filter(({ record }) => mayPurge(record, purged)));
  try {
    // What a slow disk leaves no time for, the tombstone collector drops.
    for (const { position } of doomed) if (!parts.store.isTurnSpent) dropIfPurged(parts, position, purged);
  } catch (error) {
    // A store that takes no writes must still be able to give its records away.
    if (!(error instanceof RingletError)) throw error;
  }
  return { items: page.items.filter((item) => !doomed.has(item)), covered: page.covered };
}

/** Judges the latest record, as a write may have come since the page was read. */
export function dropIfPurged({ store }: Pick<PageNeeds, "store">, position: Position, purged: PurgeLevel): void {
  const record = store.latest(position);
  if (record && mayPurge(record, purged)) store.drop(position);
}

/** Resolves once the items are merged and on disk. */
export async function mergePage(parts: PageNeeds, delivery: Delivery): Promise<void> {
  const { span, items } = delivery;
  if (!items.every(({ position }) => contains(span, position))) {
    throw invalid("A repair sent a record from outside its span");
  }
  await changeEach(parts, items, () => {
    // Records that were read under an earlier generation could revive a key that has been purged since.
    if (!holdersOf(rangeOf(parts, delivery)).includes(parts.self)) throw STALE_MAP;
    return ({ position, record }) => parts.store.apply(position, record);
  });
}

/**
 * Makes one change to the store for each item, durably, and rests while the store is overloaded.
 * `begin` runs in the same turn as the changes that follow it, and again after each wait.
 */
export async function changeEach<Item extends Keyed>(
  { store, clock }: Pick<PageNeeds, "store" | "clock">,
  items: readonly Item[],
  begin: () => (item: Item) => void,
): Promise<void> {
  for (let done = 0, backoffs = 0; done < items.length; ) {
    const end = store.isSlow ? await fetchAhead(store, items, done) : items.length;
    if (store.isTurnSpent) await store.freshTurn();
    const change = begin();
    let isRefused = false;
    try {
      for (; done < end && !store.isTurnSpent; done++) change(items[done] as Item);
    } catch (error) {
      if (!hasCode(error, "overloaded") || ++backoffs > MAX_BACKOFFS) throw error;
      isRefused = true;
    }
    await store.sync();
    if (isRefused) await sleep(clock, REPAIR_MS.pageBackoff);
  }
}

/** Fetches a few items from `first` on, and gives the index after the last of them. */
export async function fetchAhead(store: Records, items: readonly Keyed[], first: number): Promise<number> {
  const ahead = items.slice(first, first + FETCHED_AHEAD);
  await Promise.all(ahead.map(({ position }) => store.fetch(position)));
  return first + ahead.length;
}
