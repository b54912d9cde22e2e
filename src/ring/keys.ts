// How a table lays its keys out as positions.
import { invalid } from "../base/errors.js";
import { checkKeyBytes, checkSortBytes } from "../base/limits.js";
import type { Table, TableOptions } from "./cluster-map.js";
import { ABOVE_TEXT, endedText, numberAt, numberBytes, textBytes, textOf, unshifted } from "./ordered-bytes.js";
import {
  HASH_SPACE,
  hasHashedAsciiKey,
  hashBytes,
  type Position,
  PREFIX_BYTES,
  positionAtHash,
  positionOf,
  type Span,
  tableIdOf,
} from "./position.js";

export type SortKey = string | number;
/** A key, or in a table with a sort key, the pair. */
export type Key = string | readonly [key: string, sort: SortKey];

type Layout = Pick<Table, "id" | "name"> & {
  readonly options: Pick<TableOptions, "ordered" | "sort" | "spread" | "dynamodb">;
};

/** The limits of release 0.1.0, whose storage cannot hold much more. */
const SHORT_KEY_BYTES = 1024;
const SHORT_SORT_BYTES = 512;

export interface KeyParts {
  readonly key: string;
  readonly sort?: SortKey;
}

export function positionIn(table: Layout, key: Key): Position {
  const { ordered, sort: sortType, spread, dynamodb } = table.options;
  if (!sortType) {
    if (Array.isArray(key)) throw invalid(`The table ${table.name} has no sort key: give a key alone`);
    return ordered || dynamodb ? startOfKey(table, key as string) : positionOf(table.id, key as string);
  }
  if (!Array.isArray(key) || key.length !== 2) {
    throw invalid(`The table ${table.name} has a ${sortType} sort key: give one with the key`);
  }
  const sort = sortBytes(table, key[1]);
  return startOfKey(table, key[0], spread > 1 ? hashBytes(sort) % spread : 0) + sort;
}

/** What the positions of one key's items begin with: in this bucket, if the table spreads them. */
export function startOfKey(table: Layout, key: string, bucket = 0): Position {
  const { ordered, sort, spread, dynamodb } = table.options;
  const bytes = textBytes(key, "key");
  checkKeyBytes(countedLength(bytes, dynamodb?.hash));
  // Buckets lie evenly round the ring, so they fall on different peers.
  const hash = ordered ? 0 : (hashBytes(bytes) + Math.floor((bucket * HASH_SPACE) / spread)) % HASH_SPACE;
  return positionAtHash(table.id, hash) + (sort ? endedText(bytes) : bytes);
}

export function startsOfKey(table: Layout, key: string): Position[] {
  return Array.from({ length: table.options.spread }, (_, bucket) => startOfKey(table, key, bucket));
}

/** The spans that hold one key's items. */
export function spansOfKey(table: Layout, key: string): Span[] {
  const end = (start: Position): Position => (table.options.sort ? `${start.slice(0, -1)}\x01` : `${start}\0`);
  return startsOfKey(table, key).map((start) => ({ start, end: end(start) }));
}

export function sortBytes({ name, options }: Layout, sort: unknown): string {
  if (typeof sort !== options.sort || (typeof sort === "number" && !Number.isFinite(sort))) {
    const found = typeof sort === "number" ? String(sort) : `a ${typeof sort}`;
    throw invalid(`The sort key of ${name} is a ${options.sort}, and this is ${found}`);
  }
  if (typeof sort === "number") return numberBytes(sort);
  const bytes = textBytes(sort as string, "sort key");
  checkSortBytes(countedLength(bytes, options.dynamodb?.range));
  return bytes;
}

/** A binary key of the DynamoDB API is kept in hex, and its limit is on the bytes that it stands for. */
function countedLength({ length }: string, attribute: { readonly type: string } | undefined): number {
  return attribute?.type === "B" ? Math.ceil(length / 2) : length;
}

/** A sort key from a command line or a URL, where everything is text. */
export function parseSortKey({ name, options }: Layout, text: string): SortKey {
  if (!options.sort) throw invalid(`The table ${name} has no sort key`);
  return options.sort === "number" ? parseNumber(text, `The sort key of ${name}`) : text;
}

/** Refuses an integer that would be rounded, since it would then name another item. */
export function parseNumber(text: string, what: string): number {
  const number = /^-?\d+(\.\d+)?([eE][+-]?\d+)?$/.test(text) ? Number(text) : Number.NaN;
  if (Number.isFinite(number) && (Number.isSafeInteger(number) || String(number) === text || !/^-?\d+$/.test(text)))
    return number;
  throw invalid(
    `${what} must be a number in plain digits, and if whole within ±(2^53 - 1), not ${JSON.stringify(text.slice(0, 40))}`,
  );
}

export function keyAt({ options }: Layout, position: Position): KeyParts {
  if (!options.sort) return { key: textOf(position.slice(PREFIX_BYTES)) };
  const end = position.indexOf("\0", PREFIX_BYTES);
  const key = textOf(unshifted(position.slice(PREFIX_BYTES, end)));
  return { key, sort: options.sort === "number" ? numberAt(position, end + 1) : textOf(position.slice(end + 1)) };
}

/** The key, and the sort key if it has a whole one, at which a range begins or ends. None if it is at a bare hash. */
export function keyAtBoundary(table: Layout, boundary: Position): KeyParts | undefined {
  if (boundary.length <= PREFIX_BYTES) return undefined;
  if (!table.options.sort) return keyAt(table, boundary);
  const end = `${boundary}\0`.indexOf("\0", PREFIX_BYTES);
  const hasSort = boundary.length - end > (table.options.sort === "number" ? 8 : 1);
  return hasSort ? keyAt(table, boundary) : { key: textOf(unshifted(boundary.slice(PREFIX_BYTES, end))) };
}

/** For a write from outside: an item that no key leads to could be listed, and never read, deleted or restored. */
export function checkItemPosition(table: Table, position: Position): void {
  if (table.indexOf !== undefined) return;
  if (isPlainPosition(table, position)) return;
  const { key, sort } = keyAt(table, position);
  if (positionIn(table, sort === undefined ? key : [key, sort]) === position) return;
  throw invalid(`Malformed position: no key of ${table.name} lies there`);
}

/** The commonest kind of valid position, told without building another: a short ASCII key behind its own hash. */
function isPlainPosition({ id, options }: Layout, position: Position): boolean {
  if (options.sort || options.ordered || position.length > PREFIX_BYTES + SHORT_KEY_BYTES) return false;
  return position.length > PREFIX_BYTES && tableIdOf(position) === id && hasHashedAsciiKey(position);
}

/** Whether an item or a range's start at this position needs the feature `LONG_KEYS`. */
export function hasLongKey({ options }: Layout, position: Position): boolean {
  if (position.length <= PREFIX_BYTES + SHORT_SORT_BYTES) return false;
  const keyEnd = options.sort ? `${position}\0`.indexOf("\0", PREFIX_BYTES) : position.length;
  return keyEnd - PREFIX_BYTES > SHORT_KEY_BYTES || position.length - keyEnd - 1 > SHORT_SORT_BYTES;
}

/** Above what follows `startOfKey` in any position. */
export const ABOVE_SORT_KEYS = ABOVE_TEXT.repeat(9);
