import { Buffer } from "node:buffer";
import type { StoredItem } from "../model/record.js";
import { type Position, type Span, successor } from "../ring/position.js";
import type { Visitor } from "./digests.js";

export interface ScanOptions {
  readonly limit: number;
  /** Of positions and records. The first item may exceed it. */
  readonly maxBytes?: number | undefined;
  readonly reverse?: boolean | undefined;
}

export interface Collected {
  readonly items: StoredItem[];
  /** The part of the span in which the scan claims that there is nothing else. */
  readonly seen: Span;
  /** Of the records. */
  readonly bytes: number;
}

/** Copies what `visit` shows of a span, up to the limits. */
export function collect(
  span: Span,
  { limit, maxBytes = Number.POSITIVE_INFINITY, reverse = false }: ScanOptions,
  visit: (reverse: boolean, visitor: Visitor) => void,
): Collected {
  const items: StoredItem[] = [];
  let bytes = 0;
  let room = maxBytes;
  visit(reverse, (position, record) => {
    room -= position.length + record.length;
    if (room < 0 && items.length > 0) return false;
    bytes += record.length;
    return items.push({ position, record: Buffer.from(record) }) < limit;
  });
  const last = room < 0 || items.length >= limit ? items.at(-1)?.position : undefined;
  return { items, seen: last === undefined ? span : upTo(span, last, reverse), bytes };
}

/** The part of a span that a scan has passed once it has reached this position. */
export function upTo({ start, end }: Span, last: Position, reverse: boolean): Span {
  return reverse ? { start: last, end } : { start, end: successor(last) };
}
