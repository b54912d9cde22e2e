// Counting a listing's items without fetching them.
import { MAX_PAGE_ITEMS } from "../../base/limits.js";
import { placesLeft } from "../../model/walks.js";
import { type Counted, type CountRequest, countCall } from "../../protocol/searches.js";
import type { PeerId } from "../../ring/cluster-map.js";
import { hasFeature, WALKS } from "../../ring/features.js";
import { behind, isEmpty, overlapOf, remainderOf, type Span, tableSpan } from "../../ring/position.js";
import { Operation } from "../session/operation.js";
import type { Session } from "../session/session.js";
import type { ListingStats, Source } from "./listing.js";
import { dropped, type Lanes, readPage } from "./pages.js";

const RANGES_AT_ONCE = 8;

/** Every item of the lanes, which each range's coordinator counts. It may stop anywhere from `limit` on. */
export async function countLanes(lanes: Lanes, resumeAt: string | undefined, limit: number): Promise<number> {
  const places = placesLeft(lanes.places, resumeAt, lanes.reverse);
  const spans = lanes.prefixes
    .flatMap((prefix) => lanes.table.ring.map((range) => overlapOf(behind(prefix, places), range)))
    .filter((span) => !isEmpty(span));
  let total = 0;
  const work = async (): Promise<void> => {
    for (let left = spans.pop(); left && total < limit; ) {
      const wish = { ...left, reverse: false, withDeleted: false, counts: true, limit: MAX_PAGE_ITEMS };
      const { count, items, covered } = await readPage(lanes, wish);
      total += count ?? items.length;
      const rest: Span = remainderOf(left, covered, false);
      left = isEmpty(rest) ? spans.pop() : rest;
    }
  };
  // One failure must stop the others, which nobody would wait for.
  await Promise.all(Array.from({ length: RANGES_AT_ONCE }, work)).finally(() => spans.splice(0));
  return total;
}

/** A listing that has to look at each item, which a peer does for the caller. It may stop anywhere from `limit` on. */
export async function countAtPeer(
  session: Session,
  source: Source,
  wish: Pick<CountRequest, "filter" | "options" | "resumeAt">,
  limit: number,
  stats: ListingStats,
): Promise<number> {
  const { table } = source;
  let total = 0;
  let { resumeAt } = wish;
  for (let mayAsk = hasFeature(session.map, WALKS); mayAsk; ) {
    const left = Number.isFinite(limit) ? limit - total : undefined;
    const request = { ...wish, table: table.id, epoch: session.map.epoch, resumeAt, limit: left };
    const counted = await new Count(session, request).run(() => Promise.reject(dropped(table)));
    for (const range of counted.ranges) stats.ranges.add(range);
    for (const peer of counted.peers) stats.peers.add(peer);
    stats.index = counted.index;
    stats.order = counted.order;
    total += counted.count;
    ({ resumeAt } = counted);
    mayAsk = !counted.gaveUp;
    if (total >= limit || (mayAsk && resumeAt === undefined)) return total;
  }
  for await (const { rows } of source.batches(resumeAt, limit - total, stats)) {
    total += rows.length;
    if (total >= limit) break;
  }
  return total;
}

class Count extends Operation<Counted, Counted> {
  constructor(
    session: Session,
    private readonly request: CountRequest,
  ) {
    super(session, tableSpan(request.table).start);
  }

  protected send(peer: PeerId): void {
    this.session.links.call(peer, countCall, this.request, this);
  }

  protected handle(counted: Counted): void {
    this.finish(counted);
  }
}
