// Counts a span's items. Range digests know how many are live, so a piece on which replicas agree is never read.
import { MAX_PAGE_BYTES } from "../../base/limits.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { PageReply, PageRequest } from "../../protocol/listings.js";
import type { PeerId, Range } from "../../ring/cluster-map.js";
import { piecesOf, type Span } from "../../ring/position.js";
import type { ReplicationParts } from "../parts.js";
import { mayHaveWork } from "../work/notes.js";
import { compareSpan } from "./comparison.js";

/** One write in flight makes a piece differ, and it is then counted item by item. Smaller pieces take more calls. */
const PIECE_ITEMS = 4096;
const MAX_PIECES = 64;
/** These bound the work of one request. */
const MAX_PAGES = 8;

interface CountRules {
  readonly quorum: number | undefined;
  /** Whether replicas that agree on a record show what a read would give. */
  readonly trustsAgreement: boolean;
  list(span: Span): Promise<PageReply>;
}

export async function countPage(
  parts: ReplicationParts,
  range: Range,
  { position: start, end }: PageRequest,
  { quorum, trustsAgreement, list }: CountRules,
): Promise<PageReply> {
  const { store } = parts;
  const checkRange = (): void => {
    if (end > range.end || !rangeOfGeneration(parts, { position: start, generation: range.generation }))
      throw STALE_MAP;
  };
  const expiredBy = (): Promise<number> => parts.clocks.expiredBy(range, Number.isFinite(quorum) ? quorum : undefined);
  checkRange();
  const span = { start, end };
  // Each look at the digests scans the leaves that the span cuts through, which is most of a short count's work.
  const isShort = !store.isSlow && (store.estimateBytes(span) ?? Number.POSITIVE_INFINITY) <= MAX_PAGE_BYTES;
  const wanted = isShort ? 1 : Math.ceil(store.totals(span).count / PIECE_ITEMS);
  const pieces = wanted > 1 ? piecesOf(span, store.divide(span, wanted)) : [span];
  let now = parts.clock.now();
  let isAgreedTime = false;
  const peers = new Set<PeerId>();
  const agreedCount = async (piece: Span): Promise<number | undefined> => {
    if (!isShort) await store.recount(piece, now);
    checkRange();
    store.damage.check(piece);
    const { live, dead, fingerprint } = store.summarize(piece, now);
    // Reading may have found damage, and the figures would then leave some items out.
    store.damage.check(piece);
    // Digests know nothing of an intent, whose transaction may have committed.
    if (mayHaveWork(store, piece)) return undefined;
    const [compared, agreedTime] = await Promise.all([
      compareSpan(parts, range, quorum, { ...piece, fingerprint, reverse: false }),
      // Only a quorum's clocks may end a lifetime.
      dead > 0 && !isAgreedTime ? expiredBy() : now,
    ]);
    isAgreedTime ||= dead > 0;
    for (const peer of compared.peers) peers.add(peer);
    if (agreedTime >= now) return compared.differing.length === 0 ? live : undefined;
    now = agreedTime;
    return agreedCount(piece);
  };
  let [count, reached, pages] = [0, start, 0];
  for (const piece of pieces.slice(0, MAX_PIECES)) {
    if (pages >= MAX_PAGES) break;
    const agreed = trustsAgreement ? await agreedCount(piece) : undefined;
    if (agreed !== undefined) [count, reached] = [count + agreed, piece.end];
    for (; reached < piece.end && pages < MAX_PAGES; pages++) {
      if (store.isTurnSpent) await store.freshTurn();
      const page = await list({ start: reached, end: piece.end });
      for (const peer of page.peers) peers.add(peer);
      [count, reached] = [count + page.items.length, page.covered.end];
    }
  }
  return { covered: { start, end: reached }, now, peers: [...peers], items: [], count };
}
