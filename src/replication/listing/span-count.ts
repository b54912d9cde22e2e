// Counts a span by the range digests of a read quorum. Replicas with one fingerprint hold the same records, and if they
// also find as many alive, the same ones have expired by all of their clocks.
import { nextTurn } from "../../base/clock.js";
import { MAX_PAGE_BYTES } from "../../base/limits.js";
import { TIMEOUT_MS } from "../../base/timings.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { Parts } from "../../forwarding/parts.js";
import { countSpanCall, type SpanCount, type SpanCountRequest } from "../../protocol/replica-listings.js";
import { type PeerId, type Range, tableAt } from "../../ring/cluster-map.js";
import { overlapOf, type Span } from "../../ring/position.js";
import type { Store } from "../../storage/store.js";
import type { ReplicationParts } from "../parts.js";
import { mayHaveWork } from "../work/notes.js";
import { gather } from "./gather.js";

type Needs = Pick<Parts, "clock" | "maps" | "store">;

export function serveSpanCounts(parts: Needs & Pick<Parts, "handlers">): void {
  parts.handlers.serve(countSpanCall, async (request) => {
    if (request.generation > parts.maps.current.epoch) await parts.maps.reach(request.generation, TIMEOUT_MS.mapWait);
    return countHere(parts, request, (count) => count);
  });
}

/** Whether scanning all of it in one turn would hold nothing up. */
export function isShort(store: Store, span: Span): boolean {
  return !store.isSlow && (store.estimateBytes(span) ?? Number.POSITIVE_INFINITY) <= MAX_PAGE_BYTES;
}

interface Agreed {
  /** Absent if the span must be counted item by item. */
  readonly live: number | undefined;
  readonly peers: readonly PeerId[];
}

/**
 * A fingerprint takes every replica a scan of the leaves that its span cuts through, which is most of a short count's
 * work. So they first compare the whole leaves around the span, and only this peer counts within those.
 */
export async function countSpan(
  parts: ReplicationParts,
  range: Range,
  quorum: number | undefined,
  span: Span,
): Promise<Agreed> {
  const around = overlapOf(parts.store.leavesAround(span), range);
  if ((around.start < span.start || around.end > span.end) && isShort(parts.store, span)) {
    // A write or damage just outside the span must not fail its count, or make that go item by item.
    const agreed = await countWithin(parts, range, quorum, span, around).catch(() => undefined);
    if (agreed?.live !== undefined) return agreed;
  }
  return countWithin(parts, range, quorum, span, span);
}

async function countWithin(
  parts: ReplicationParts,
  range: Range,
  quorum: number | undefined,
  span: Span,
  compared: Span,
): Promise<Agreed> {
  const { store, clock, maps } = parts;
  const request = { position: compared.start, end: compared.end, generation: range.generation, now: clock.now() };
  const isStrong = tableAt(maps.current, span.start)?.options.strong;
  const take = (count: SpanCount, now: number): (SpanCount & { readonly inside: number }) | undefined => {
    // Digests know nothing of an intent, whose transaction may have committed.
    if (isStrong && mayHaveWork(store, span)) return undefined;
    return { ...count, inside: compared === span ? count.live : store.countLive(span, now) };
  };
  const [{ peers, replies }, own] = await Promise.all([
    gather(parts, range, quorum, countSpanCall, request),
    // The others' frames leave at the end of this turn, and must not wait for this peer's own scan.
    nextTurn(clock).then(() => countHere(parts, request, take)),
  ]);
  const isAgreed = replies.every(({ fingerprint, live }) => fingerprint === own?.fingerprint && live === own.live);
  return { live: isAgreed ? own?.inside : undefined, peers };
}

/** `take` runs in the turn in which the digests are read. */
async function countHere<Result>(
  parts: Needs,
  request: SpanCountRequest,
  take: (count: SpanCount, now: number) => Result,
): Promise<Result> {
  const { store, clock } = parts;
  const span = { start: request.position, end: request.end };
  // By one time where they can, or an item that expired between their readings would make them differ.
  const now = Math.min(request.now, clock.now());
  if (!isShort(store, span)) await store.recount(span, now);
  const range = rangeOfGeneration(parts, request);
  if (!range || span.end > range.end) throw STALE_MAP;
  store.damage.check(span);
  const { fingerprint, live } = store.summarize(span, now);
  const result = take({ fingerprint, live }, now);
  // Reading may have found damage, and the figures would then leave some items out.
  store.damage.check(span);
  return result;
}
