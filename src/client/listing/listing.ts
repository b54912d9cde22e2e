import { isTransient, toRingletError } from "../../base/errors.js";
import type { PeerId, Table } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { type CallTrace, inScope, sessionFor, traced } from "../calls.js";
import { andThen, type Eventually } from "../format.js";
import { CALL_OPTIONS, type CallOptions, takeOptions } from "../options.js";
import { blame } from "../session/blame.js";
import type { Reading } from "../session/quorum-operations.js";
import type { Session } from "../session/session.js";
import { decodeCursor, encodeCursor } from "./cursor.js";

/** One item on its way to the caller. */
export interface Row {
  /** Its place in the listing's order. */
  readonly place: string;
  readonly position: Position;
  readonly reading: Reading;
}

export interface Batch {
  readonly rows: readonly Row[];
  /** In a count, how many items it has besides its rows. */
  readonly counted?: number | undefined;
  /** Where a listing resumes after this batch, or absent if this is the last. */
  readonly resumeAt: string | undefined;
}

/** What a listing has asked so far. The reads that check an index's candidates are not counted. */
export class ListingStats {
  readonly ranges = new Set<string>();
  readonly peers = new Set<PeerId>();
  index: string | undefined = undefined;
  order: string | undefined = undefined;
}

export interface Explanation {
  readonly ranges: number;
  readonly peers: number;
  /** The name of the index that was walked. */
  readonly index?: string;
  /** Of a `find`, such as "createdAt, key descending". */
  readonly order?: string;
}

/** One query, checked against its table. */
export interface Source {
  readonly table: Table;
  /** Differs between any two queries, so that a cursor fits just its own. */
  readonly identity: string;
  /** Where a listing resumes after the row at this place. */
  after(place: string): string;
  /** `wanted` is how many rows the caller expects to take, and only sets the size of requests. */
  batches(resumeAt: string | undefined, wanted: number, stats: ListingStats): AsyncGenerator<Batch>;
  /** How many rows `batches` would give. It may stop anywhere from `limit` on. */
  count(resumeAt: string | undefined, limit: number, stats: ListingStats): Promise<number>;
}

export interface Page<Item> {
  readonly items: Item[];
  /** Pass it as the option `cursor` to go on. Absent when the listing is finished. */
  readonly cursor?: string;
}

/** A page ends early, with a cursor, once it has this much or has taken this many requests. */
export const MAX_PAGE_BYTES = 8 * 1024 * 1024;
const MAX_PAGE_BATCHES = 256;
export const DEFAULT_PAGE_ITEMS = 1000;

export function bytesOf({ position, reading }: Row): number {
  return reading.contents.reduce((sum, { bytes }) => sum + bytes.length + position.length, 0);
}

/** Items that stream in as they are iterated, in flat memory. It is no snapshot. It covers everything, or it throws. */
export class Listing<Item> implements AsyncIterable<Item> {
  private stats = new ListingStats();
  private source: Source | undefined = undefined;
  private resumeAt: string | undefined = undefined;
  private lastPlace: string | undefined = undefined;

  /** @internal */
  constructor(
    private readonly session: Session,
    private readonly open: (session: Session, map: "known" | "latest") => Promise<Source>,
    private readonly options: CallOptions & {
      readonly limit?: number | undefined;
      readonly cursor?: string | undefined;
    },
    private readonly present: (row: Row, table: Table) => Eventually<Item>,
    private readonly trace: CallTrace,
  ) {}

  /** Resumes after the last item taken: on any peer, and across moves and splits. Absent once all is listed. */
  get cursor(): string | undefined {
    const { source, lastPlace } = this;
    if (!source) return this.options.cursor;
    const resumeAt = lastPlace === undefined ? this.resumeAt : source.after(lastPlace);
    return resumeAt === undefined ? undefined : encodeCursor(resumeAt, source.identity);
  }

  /** How many ranges and peers have been asked so far. */
  explain(): Explanation {
    const { ranges, peers, index, order } = this.stats;
    return { ranges: ranges.size, peers: peers.size, ...(index !== undefined && { index }), ...(order && { order }) };
  }

  /** The caller may never ask for the next item, so `close` waits only for the batch that is being fetched. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Item> {
    const session = this.begin();
    const batches = this.take(session, this.options?.limit ?? Number.POSITIVE_INFINITY);
    const next = (): ReturnType<typeof batches.next> => inScope(session, () => batches.next());
    try {
      // A listing that needs no further request can end after the connection has.
      const later = (): ReturnType<typeof next> => (session.isSpent ? next() : session.track(next));
      let step = await traced(this.trace, () => session.accept(next));
      for (; !step.done; step = await traced(this.trace, later)) {
        const [rows, source] = step.value;
        for (const row of rows) {
          // The next step reports it.
          if (this.options.signal?.aborted) break;
          yield this.handOutBlaming(row, source);
        }
      }
    } finally {
      // A step that was cut short may still be waiting for a peer, and the caller must not wait with it.
      const closing = batches.return(undefined);
      if (session.scope?.failure) closing.catch(() => {});
      else await closing;
    }
  }

  toArray(): Promise<Item[]> {
    return this.call(async (session) => {
      const items: Item[] = [];
      for await (const [rows, source] of this.take(session, this.options?.limit ?? Number.POSITIVE_INFINITY)) {
        for (const row of rows) {
          const item = this.handOut(row, source);
          items.push(item instanceof Promise ? await item : item);
        }
      }
      return items;
    });
  }

  /** Up to `limit` items, or 1,000, with bounded work and memory. A short or empty page may still have a cursor. */
  page(): Promise<Page<Item>> {
    return this.call(async (session) => {
      const items: Item[] = [];
      let bytes = 0;
      let batches = 0;
      for await (const [rows, source] of this.take(session, this.options?.limit ?? DEFAULT_PAGE_ITEMS)) {
        for (const row of rows) {
          const item = this.handOut(row, source);
          items.push(item instanceof Promise ? await item : item);
          bytes += bytesOf(row);
          if (bytes > MAX_PAGE_BYTES) break;
        }
        if (bytes > MAX_PAGE_BYTES || ++batches >= MAX_PAGE_BATCHES) break;
      }
      const { cursor } = this;
      return cursor === undefined ? { items } : { items, cursor };
    });
  }

  /** How many items the listing has, from its `cursor` on and up to its `limit`. Their values are not fetched. */
  count(): Promise<number> {
    return this.call(async (session) => {
      const { cursor, limit = Number.POSITIVE_INFINITY } = this.options ?? {};
      let source: Source | undefined;
      const countBy = async (map: "known" | "latest"): Promise<number> => {
        source = await this.open(session, map);
        this.stats = new ListingStats();
        const start = cursor === undefined ? undefined : decodeCursor(cursor, source.identity);
        return Math.min(limit, await source.count(start, limit, this.stats));
      };
      return countBy("known").catch((error: unknown) =>
        source && isTransient(toRingletError(error)) ? Promise.reject(error) : countBy("latest"),
      );
    });
  }

  /**
   * The same listing with the stored bytes, for ways in that pass values on undecoded.
   * @internal
   */
  presented<Other>(present: (row: Row, table: Table) => Other): Listing<Other> {
    return new Listing(this.session, this.open, this.options, present, this.trace);
  }

  /** Runs a call that takes what it needs of the listing in one go. */
  private call<Result>(work: (session: Session) => Promise<Result>): Promise<Result> {
    return traced(this.trace, () =>
      this.session.accept(() => {
        const session = this.begin();
        return inScope(session, () => work(session));
      }),
    );
  }

  /** Each pass over the listing has its own deadline. The other options are checked when the source is opened. */
  private begin(): Session {
    const { signal, timeout } = this.options ?? {};
    return sessionFor(this.session, takeOptions({ signal, timeout }, CALL_OPTIONS));
  }

  private handOutBlaming(row: Row, source: Source): Eventually<Item> {
    try {
      const item = this.handOut(row, source);
      return item instanceof Promise ? item.catch((error: unknown) => blame(error, this.trace)) : item;
    } catch (error) {
      return blame(error, this.trace);
    }
  }

  private handOut(row: Row, source: Source): Eventually<Item> {
    return andThen(this.present(row, source.table), (item) => {
      this.source = source;
      this.lastPlace = row.place;
      return item;
    });
  }

  private async *take(session: Session, limit: number): AsyncGenerator<[readonly Row[], Source]> {
    this.source = this.lastPlace = undefined;
    let source: Source | undefined;
    try {
      source = await this.open(session, "known");
      yield* this.takeFrom(source, limit);
    } catch (error) {
      if (this.source || (source && isTransient(toRingletError(error)))) throw error;
      // Since this client's map, the table or an index may have been made, built, or dropped and made anew.
      yield* this.takeFrom(await this.open(session, "latest"), limit);
    }
  }

  private async *takeFrom(source: Source, limit: number): AsyncGenerator<[readonly Row[], Source]> {
    this.stats = new ListingStats();
    const { cursor } = this.options;
    const start = cursor === undefined ? undefined : decodeCursor(cursor, source.identity);
    let left = limit;
    for await (const { rows, resumeAt } of source.batches(start, limit, this.stats)) {
      yield [rows.length > left ? rows.slice(0, left) : rows, source];
      if (rows.length > left) return;
      left -= rows.length;
      this.source = source;
      this.lastPlace = undefined;
      this.resumeAt = resumeAt;
      if (left === 0) return;
    }
  }
}
