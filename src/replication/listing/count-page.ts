// Counts a span's items. Range digests know how many are live, so a piece on which replicas agree is never read.
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { PageReply, PageRequest } from "../../protocol/listings.js";
import type { PeerId, Range } from "../../ring/cluster-map.js";
import { hasFeature, WALKS } from "../../ring/features.js";
import { piecesOf, type Span } from "../../ring/position.js";
import type { ReplicationParts } from "../parts.js";
import { countSpan, isShort } from "./span-count.js";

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
  if (end > range.end || !rangeOfGeneration(parts, { position: start, generation: range.generation })) throw STALE_MAP;
  const span = { start, end };
  // Each look at the digests scans the leaves that the span cuts through, which is most of a short count's work.
  const wanted = isShort(store, span) ? 1 : Math.ceil(store.totals(span).count / PIECE_ITEMS);
  const pieces = wanted > 1 ? piecesOf(span, store.divide(span, wanted)) : [span];
  const peers = new Set<PeerId>();
  let [count, reached, pages] = [0, start, 0];
  for (const piece of pieces.slice(0, MAX_PIECES)) {
    if (pages >= MAX_PAGES) break;
    if (trustsAgreement && hasFeature(parts.maps.current, WALKS)) {
      const agreed = await countSpan(parts, range, quorum, piece);
      for (const peer of agreed.peers) peers.add(peer);
      if (agreed.live !== undefined) [count, reached] = [count + agreed.live, piece.end];
    }
    for (; reached < piece.end && pages < MAX_PAGES; pages++) {
      if (store.isTurnSpent) await store.freshTurn();
      const page = await list({ start: reached, end: piece.end });
      for (const peer of page.peers) peers.add(peer);
      [count, reached] = [count + page.items.length, page.covered.end];
    }
  }
  return { covered: { start, end: reached }, now: parts.clock.now(), peers: [...peers], items: [], count };
}
