// Reading spans of a table in order, a page of one range at a time.
import { nextTurn } from "../../base/clock.js";
import { invalid, RingletError } from "../../base/errors.js";
import { MAX_PAGE_ITEMS } from "../../base/limits.js";
import { type Content, NO_VALUE } from "../../model/content.js";
import { liveUntil } from "../../model/record.js";
import { inOrder, isPassed, placesLeft } from "../../model/walks.js";
import { type PageReply, type PageRequest, pageCall, strongPageCall } from "../../protocol/listings.js";
import { type PeerId, type Range, rangeAt, type Table } from "../../ring/cluster-map.js";
import { behind, isEmpty, overlapOf, type Position, remainderOf, type Span } from "../../ring/position.js";
import { Operation } from "../session/operation.js";
import { type Reading, readingOf } from "../session/quorum-operations.js";
import type { Session } from "../session/session.js";
import type { Batch, ListingStats, Row } from "./listing.js";

const FIRST_PAGE_ITEMS = 256;
const LIVE_ENTRY: readonly Content[] = [NO_VALUE];
const UNREAD: Reading = { contents: [], version: "", basis: "quorum" };

/** The same places behind each of several prefixes, merged into one order. */
export interface Lanes {
  readonly session: Session;
  readonly table: Table;
  readonly prefixes: readonly Position[];
  readonly places: Span;
  readonly reverse: boolean;
  readonly quorum: number | undefined;
  readonly stats: ListingStats;
  /** For an index: deleted entries then have rows too, with no contents. A version only tells whether two rows differ. */
  readonly withDeleted?: boolean;
  /** The rows then have no contents and no version, which saves decoding each record. */
  readonly placesOnly?: boolean;
}

export async function* batchesOf(lanes: Lanes, resumeAt: string | undefined, wanted: number): AsyncGenerator<Batch> {
  const { prefixes, places, reverse } = lanes;
  const streams = prefixes.map((prefix) => laneOf(lanes, prefix, placesLeft(places, resumeAt, reverse), wanted));
  yield* streams.length === 1 ? (streams[0] as AsyncGenerator<Batch>) : merged(streams, reverse);
}

async function* laneOf(lanes: Lanes, prefix: Position, places: Span, wanted: number): AsyncGenerator<Batch> {
  const { session, reverse, withDeleted = false } = lanes;
  let left = behind(prefix, places);
  if (isEmpty(left)) return yield { rows: [], resumeAt: undefined };
  let limit = Math.min(wanted, FIRST_PAGE_ITEMS);
  const read = (): Promise<PageReply> => readPage(lanes, { ...left, reverse, withDeleted, counts: false, limit });
  let ahead: Promise<PageReply> | undefined;
  for (let taken = 0; !isEmpty(left); ) {
    const { items, covered, now } = await (ahead ?? read());
    left = remainderOf(left, covered, reverse);
    taken += items.length;
    // Growing pages get through a long run of tombstones in few requests.
    limit = Math.min(limit * 4, MAX_PAGE_ITEMS);
    ahead = taken < wanted && !isEmpty(left) && !session.closed ? read() : undefined;
    // The caller may stop before it needs that page.
    ahead?.catch(() => {});
    // Requests leave at the end of a turn, so this one would otherwise wait until the caller had taken all these rows.
    if (ahead) await session.track(() => nextTurn(session.clock));
    const readingAt = (position: Position, record: Buffer): Reading =>
      withDeleted ? new EntryReading(record, now) : readingOf(session, position, { record, now, basis: "quorum" });
    const rows = items.map(({ position, record }) => ({
      place: position.slice(prefix.length),
      position,
      reading: lanes.placesOnly ? UNREAD : readingAt(position, record),
    }));
    const edge = reverse ? left.end : left.start;
    yield { rows, resumeAt: isEmpty(left) ? undefined : edge.slice(prefix.length) };
  }
}

/** Most walks never compare versions, so this makes one only when asked. */
class EntryReading implements Reading {
  readonly basis = "quorum";
  readonly contents: readonly Content[];

  constructor(
    private readonly record: Buffer,
    now: number,
  ) {
    this.contents = liveUntil(record) > now ? LIVE_ENTRY : UNREAD.contents;
  }

  get version(): string {
    return this.record.toString("latin1");
  }
}

/** Each step gives the rows up to where the hindmost stream has got. */
async function* merged(streams: AsyncGenerator<Batch>[], reverse: boolean): AsyncGenerator<Batch> {
  const compare = inOrder(reverse);
  const reached = new Map<AsyncGenerator<Batch>, string | undefined>();
  let waiting: Row[] = [];
  for (let due = streams; due.length > 0; ) {
    const advance = async (stream: AsyncGenerator<Batch>): Promise<void> => {
      const { rows, resumeAt } = (await stream.next()).value as Batch;
      waiting.push(...rows);
      reached.set(stream, resumeAt);
    };
    await Promise.all(due.map(advance));
    const [resumeAt] = [...reached.values()].filter((place) => place !== undefined).sort(compare);
    const isReady = ({ place }: Row): boolean => isPassed(place, resumeAt, reverse);
    const rows = waiting.filter(isReady).sort((a, b) => compare(a.place, b.place));
    waiting = waiting.filter((row) => !isReady(row));
    due = resumeAt === undefined ? [] : streams.filter((stream) => reached.get(stream) === resumeAt);
    yield { rows, resumeAt };
  }
}

export function indexDropped(field: string): RingletError {
  return invalid(`The index on ${field} was dropped`);
}

export function dropped({ name, indexOf }: Table): RingletError {
  if (indexOf !== undefined) return indexDropped(name.slice(name.indexOf("/") + 1));
  return new RingletError("no-such-table", `${name} was dropped while it was being listed`);
}

type PageWish = Span & Pick<PageRequest, "reverse" | "withDeleted" | "counts" | "limit" | "quorum">;

export async function readPage(
  { session, table, quorum, stats }: Pick<Lanes, "session" | "table" | "quorum" | "stats">,
  wish: Omit<PageWish, "quorum">,
): Promise<PageReply> {
  const page = await new PageRead(session, table, { ...wish, quorum }, stats).run(() => Promise.reject(dropped(table)));
  for (const peer of page.peers) stats.peers.add(peer);
  return page;
}

class PageRead extends Operation<PageReply, PageReply> {
  protected override readonly needsOwner: boolean;

  constructor(
    session: Session,
    table: Table,
    private readonly wish: PageWish,
    private readonly stats: ListingStats,
  ) {
    super(session, wish.start);
    this.needsOwner = table.options.strong;
  }

  /** By the map of each attempt, as the range may have split or merged since the last. */
  protected override rangeIn(table: Table): Range {
    const { start, end, reverse } = this.wish;
    return reverse ? (table.ring.findLast((range) => range.start < end) as Range) : rangeAt(table, start);
  }

  protected send(peer: PeerId): void {
    const { range } = this;
    const { reverse, withDeleted, counts, limit, quorum } = this.wish;
    const { start: position, end } = overlapOf(this.wish, range);
    this.stats.ranges.add(range.start);
    const request = { position, end, hops: 0, quorum, sloppy: false, reverse, withDeleted, counts, limit };
    this.session.links.call(peer, this.needsOwner ? strongPageCall : pageCall, request, this);
  }

  protected handle(page: PageReply): void {
    this.finish(page);
  }
}
