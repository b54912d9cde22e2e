import { BackgroundTask } from "../base/background-task.js";
import { nextTurn } from "../base/clock.js";
import { invariant } from "../base/errors.js";
import { MAX_PAGE_BYTES } from "../base/limits.js";
import { REPAIR_MS, TIMEOUT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { HINT_PREFIXES, HINT_SPAN, type HintKind, hintSpan, TABLES_SPAN } from "../model/key-space.js";
import type { StoredItem } from "../model/record.js";
import { deliverCall, deliverToSomeCall } from "../protocol/reconcile.js";
import type { Hints } from "../replication/hints.js";
import { droppedSpans, holdersOf, type PeerId, type Range, type Table } from "../ring/cluster-map.js";
import { type Span, tableSpan } from "../ring/position.js";
import { isQuorum } from "../ring/quorum.js";
import { isLost } from "../storage/losses.js";
import { pageOf } from "../storage/paging.js";
import { STALLED } from "../transport/links.js";
import { partsNotLost } from "./losses.js";
import { changeEach, fetchAhead, mergePage, rangeOf, scopeOf } from "./pages.js";

type Needs = Parts & { readonly hints: Hints };

/** Hands hints to the current holders of their ranges. While too few are reachable, the hints are not even read. */
export function keepHintsDelivered(parts: Needs, oweRound: () => void): void {
  parts.handlers.serve(deliverToSomeCall, async (delivery) => {
    await parts.maps.reach(delivery.generation, TIMEOUT_MS.mapWait);
    await mergePage(parts, delivery);
    oweRound();
  });
  const deliver = async (): Promise<void> => {
    if (parts.store.totals(HINT_SPAN).count > 0) await deliverAll(parts);
    task.wake(REPAIR_MS.hintTick);
  };
  const task = new BackgroundTask(parts, "deliver every hint", deliver, () => REPAIR_MS.hintRetry);
  task.wake(REPAIR_MS.hintTick);
}

/** Tries every range, and then throws the last failure. */
async function deliverAll(parts: Needs): Promise<void> {
  const { maps, store } = parts;
  const map = maps.current;
  let failure: unknown;
  for (const kind of ["standIn", "missed"] as const) {
    const has = (span: Span): boolean => hasHints(parts, kind, span);
    if (!has(TABLES_SPAN)) continue;
    for (const span of droppedSpans(map).filter(has)) await store.dropSpan(hintSpan(kind, span));
    for (const table of map.tables) {
      if (store.isTurnSpent) await store.freshTurn();
      for (const range of has(tableSpan(table.id)) ? table.ring : []) {
        if (store.isTurnSpent) await store.freshTurn();
        await deliverRange(parts, kind, table, range).catch((error: unknown) => {
          failure = error;
        });
      }
    }
  }
  if (failure) throw failure;
}

function hasHints({ store }: Needs, kind: HintKind, span: Span): boolean {
  return store.totals(hintSpan(kind, span)).count > 0;
}

async function deliverRange(parts: Needs, kind: HintKind, table: Table, range: Range): Promise<void> {
  const { self } = parts;
  const holders = holdersOf(range);
  const targets = holders.filter((peer) => peer === self || parts.reach.readiness(peer) < STALLED);
  // A former replica's hints are dropped unsent: its clean-up pushes the whole range, or in a strong table must not.
  const isMoot = kind === "missed" && !holders.includes(self);
  if ((!isMoot && !suffices(kind, table, range, targets)) || !hasHints(parts, kind, range)) return;
  const deliver = (span: Span): Promise<void> => deliverSpan(parts, kind, range, span, isMoot ? undefined : targets);
  await deliver(range).catch(async (error: unknown) => {
    for (const span of isLost(error) ? await partsNotLost(parts, targets, range) : []) await deliver(span);
    throw error;
  });
}

/** With no targets, the hints are only dropped. */
async function deliverSpan(
  parts: Needs,
  kind: HintKind,
  range: Range,
  span: Span,
  targets: readonly PeerId[] | undefined,
): Promise<void> {
  const { store, hints } = parts;
  const { start, end } = hintSpan(kind, span);
  for (let from = start; from < end; await nextTurn(parts.clock)) {
    if (store.isTurnSpent) await store.freshTurn();
    const page = pageOf(store, { start: from, end });
    from = page.covered.end;
    if (targets && kind === "standIn") await send(parts, range, targets, page.items.map(withoutPrefix));
    else if (targets) await sendCurrent(parts, range, page.items.map(withoutPrefix));
    // A write that was merged into a hint since the page was read has not been delivered.
    await changeEach(parts, page.items, () => ({ position, record }) => {
      if (store.latest(position)?.equals(record)) hints.drop(position);
    });
  }
}

async function sendCurrent(parts: Needs, range: Range, keys: readonly StoredItem[]): Promise<void> {
  const { store, self } = parts;
  const others = holdersOf(range).filter((peer) => peer !== self);
  for (let at = 0; at < keys.length; ) {
    const end = store.isSlow ? await fetchAhead(store, keys, at) : keys.length;
    if (store.isTurnSpent) await store.freshTurn();
    const items: StoredItem[] = [];
    for (let bytes = 0; at < end && bytes < MAX_PAGE_BYTES && !store.isTurnSpent; at++) {
      const { position } = keys[at] as StoredItem;
      const record = store.get(position);
      if (record) items.push({ position, record });
      bytes += record?.length ?? 0;
    }
    await send(parts, range, others, items);
  }
}

/** Resolves once every target has the items on disk. Read them in this turn, or a purge may come between. */
async function send(
  parts: Needs,
  range: Range,
  targets: readonly PeerId[],
  items: readonly StoredItem[],
): Promise<void> {
  const delivery = { ...scopeOf(range), items };
  rangeOf(parts, delivery);
  invariant(
    targets.every((peer) => holdersOf(range).includes(peer)),
    "hints to go only to a range's holders",
  );
  const isToAll = holdersOf(range).every((peer) => peer === parts.self || targets.includes(peer));
  const call = isToAll ? deliverCall : deliverToSomeCall;
  await Promise.all(
    targets.map((peer) => (peer === parts.self ? mergePage(parts, delivery) : parts.bulk.ask(peer, call, delivery))),
  );
}

/** A hint does not say who missed the write, so it waits for all. A stand-in's copy is safe on any write quorum. */
function suffices(kind: HintKind, { options }: Table, range: Range, targets: readonly PeerId[]): boolean {
  if (kind === "missed") return targets.length === holdersOf(range).length;
  return isQuorum(range, undefined, targets) && isQuorum(range, options.w, targets);
}

function withoutPrefix({ position, record }: StoredItem): StoredItem {
  return { position: position.slice(HINT_PREFIXES.missed.length), record };
}
