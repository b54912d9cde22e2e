// A shard is a stream of bytes, and an offset counts them. Its head, one strong record, holds the latest bytes, so an
// append is one write. Full pages are copied from there to records of their own, which never change.
import { NO_BYTES, Reader, Writer } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import type { Table } from "../ring/cluster-map.js";
import {
  HASH_SPACE,
  hashBytes,
  hashOf,
  type Position,
  PREFIX_BYTES,
  positionAtHash,
  positionOf,
} from "../ring/position.js";
import { type Content, NEVER } from "./content.js";
import { ENTRY_PREFIX_BYTES, type LogEntry, lengthOfEntry, readEntries } from "./log-entry.js";

/** Each append writes half a page again, on average. Smaller pages would make more records to write and to read. */
export const PAGE_BYTES = 8192;

export interface ShardName {
  /** The id of the log's table. */
  readonly log: number;
  readonly shard: number;
  readonly shards: number;
}

export interface Bounds {
  /** The offset of the oldest change that is kept. */
  readonly start: number;
  /** The offset that the next change will get. */
  readonly end: number;
}

/** A shard at one moment. What comes before the tail is in pages. */
export interface ShardView extends Bounds {
  /** The bytes just before `end`. */
  readonly tail: Buffer;
}

/** Its tail begins at the start of a page. */
export interface Head extends ShardView {
  /** The pages below this number have been deleted. */
  readonly freed: number;
}

export function headIn({ kind, bytes }: Content): Head {
  if (kind === "tombstone") return { start: 0, end: 0, freed: 0, tail: NO_BYTES };
  const reader = new Reader(bytes);
  return { start: reader.whole(), end: reader.whole(), freed: reader.whole(), tail: reader.rest() };
}

export function contentOfHead({ start, end, freed, tail }: Head): Content {
  const bytes = new Writer(24 + tail.length).f64(start).f64(end).f64(freed).rest(tail).finish();
  return { kind: "binary", expiresAt: NEVER, bytes };
}

export function tailStart({ end, tail }: ShardView): number {
  return end - tail.length;
}

/** All the items of one key share a shard, whatever their sort keys. */
export function shardOf({ ordered, sort }: Table["options"], position: Position, shards: number): number {
  if (!ordered && !sort) return hashOf(position) % shards;
  return hashBytes(position.slice(PREFIX_BYTES, sort ? position.indexOf("\0", PREFIX_BYTES) : undefined)) % shards;
}

/** Heads lie evenly round the ring, so they fall on different peers. */
export function headPosition({ log, shard, shards }: ShardName): Position {
  return positionAtHash(log, Math.floor(((shard + 0.5) * HASH_SPACE) / shards)) + shard;
}

/** Pages are scattered by their hashes, so a shard may outgrow any one peer. */
export function pagePosition({ log, shard }: ShardName, page: number): Position {
  return positionOf(log, `${shard}/${page}`);
}

/** Gives no bytes if the page is absent. */
export type ReadPage = (page: number) => Promise<Buffer>;

export const TRIMMED = new RingletError("unavailable", "A page of the log was trimmed while it was being read");

/** About `mostBytes` of changes from an offset below the end, and at least one. Throws `TRIMMED` if a page is gone. */
export async function entriesFrom(
  view: ShardView,
  from: number,
  mostBytes: number,
  readPage: ReadPage,
): Promise<LogEntry[]> {
  const upTo = (length: number): Promise<Buffer> => bytesOf(view, from, Math.min(view.end, from + length), readPage);
  let bytes = await upTo(Math.max(mostBytes, ENTRY_PREFIX_BYTES));
  const length = lengthOfEntry(bytes, 0, from);
  if (length > bytes.length) bytes = await upTo(length);
  return readEntries(bytes, from);
}

async function bytesOf(view: ShardView, from: number, to: number, readPage: ReadPage): Promise<Buffer> {
  const paged = tailStart(view);
  const inTail = view.tail.subarray(Math.max(0, from - paged), Math.max(0, to - paged));
  if (from >= paged) return inTail;
  const first = Math.floor(from / PAGE_BYTES);
  const count = Math.ceil(Math.min(to, paged) / PAGE_BYTES) - first;
  const pages = await Promise.all(Array.from({ length: count }, (_, at) => readPage(first + at)));
  if (pages.some(({ length }) => length !== PAGE_BYTES)) throw TRIMMED;
  return Buffer.concat([...pages, inTail]).subarray(from - first * PAGE_BYTES, to - first * PAGE_BYTES);
}
