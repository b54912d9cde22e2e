import { RingletError } from "../base/errors.js";
import { type Content, contentLiveUntil, NEVER, type ValueKind } from "../model/content.js";
import type { Table } from "../ring/cluster-map.js";
import { type Key, type KeyParts, keyAt } from "../ring/keys.js";
import type { ItemTarget } from "./calls.js";
import { andThen, type Eventually, type Format, mapAll } from "./format.js";
import { aboutKey, forKey, nameOf } from "./keys.js";
import type { Row } from "./listing/listing.js";
import type { GetOptions } from "./options.js";
import type { Reading } from "./session/quorum-operations.js";
import { decodeValue } from "./values.js";

export interface Item<T> {
  readonly value: T;
  /** Pass it as `after` to replace just what this read saw. */
  readonly version: string;
  readonly expiresAt: Date | undefined;
  /** Present when too few replicas were reachable, so the value may be stale. */
  readonly sloppy?: true;
}

export interface RawItem extends Item<Uint8Array> {
  readonly kind: ValueKind;
}

export type ListedItem<T> = KeyParts &
  Pick<Item<T>, "version" | "expiresAt"> &
  (
    | { readonly value: T; readonly values?: undefined /** With `raw`. */; readonly kind?: ValueKind }
    /** A conflict. */
    | { readonly values: T[]; readonly value?: undefined /** With `raw`. */; readonly kinds?: ValueKind[] }
  );

/** As `listedItemOf`, through a table's schema and codec. */
export function formattedRow<T>(
  row: Row,
  table: Table,
  raw: boolean | undefined,
  format: Format,
): Eventually<ListedItem<T>> {
  if (raw || format.isPlain) return listedItemOf<T>(row, table, raw);
  const { key, sort } = keyAt(table, row.position);
  const decoder = decoderOf(sort === undefined ? key : [key, sort], row.reading, format, decodeValue);
  return andThen<Decoder, ListedItem<T>>(decoder, (decode) => listedItemOf<T>(row, table, raw, decode));
}

/** As `itemOf`, through a table's schema and codec. */
export function formattedItem<T>(
  { key, format }: Pick<ItemTarget, "key" | "format">,
  reading: Reading,
  options: GetOptions<T>,
  plain: Decoder = decodeValue,
): Eventually<Item<T> | undefined> {
  if (options.raw || format.isPlain) return itemOf(key, reading, options, plain);
  return andThen(decoderOf(key, reading, format, plain), (decode) => itemOf(key, reading, options, decode));
}

type Decoder = (content: Content) => unknown;

/** Decodes all of a reading's contents ahead, since a schema may take its time. */
function decoderOf(key: Key, { contents }: Reading, format: Format, plain: Decoder): Eventually<Decoder> {
  const values = mapAll(contents, (content) => forKey(key, () => format.decode(content, plain)));
  return andThen(values, (decoded) => (content: Content) => decoded[contents.indexOf(content)]);
}

export function listedItemOf<T>(
  { position, reading }: Row,
  table: Table,
  raw: boolean | undefined,
  decode: Decoder = decodeValue,
): ListedItem<T> {
  const { contents, version } = reading;
  const { key, sort } = keyAt(table, position);
  const expiresAt = dateOf(latestExpiry(contents));
  if (contents.length === 1 && !raw) {
    const value = decode(contents[0] as Content) as T;
    return sort === undefined ? { key, value, version, expiresAt } : { key, value, version, expiresAt, sort };
  }
  const values = contents.map((content) => (raw ? new Uint8Array(content.bytes) : decode(content))) as T[];
  const item =
    values.length === 1 ? { key, value: values[0], version, expiresAt } : { key, values, version, expiresAt };
  if (sort !== undefined) Object.assign(item, { sort });
  const kinds = raw && contents.map(({ kind }) => kind);
  if (kinds) Object.assign(item, kinds.length === 1 ? { kind: kinds[0] } : { kinds });
  return item as ListedItem<T>;
}

/** Concurrent writes left several values. A write `after` this error's version replaces them all. */
export class ConflictError<T = unknown> extends RingletError {
  override readonly name = "ConflictError";

  constructor(
    readonly values: T[],
    override readonly version: string,
    override readonly key?: Key,
  ) {
    const subject = key === undefined ? "The key" : `The key ${nameOf(key)}`;
    super("conflict", `${subject} has ${values.length} conflicting values: merge them, and write after this version`);
  }
}

/** Stand-ins know only what was written while the replicas were away, so they cannot say that a key is absent. */
export function checkKnowsAbsence({ contents, basis }: Reading): void {
  if (contents.length > 0 || basis !== "stand-ins") return;
  const message = "None of this key's replicas can be reached, and no stand-in has a value for it";
  throw new RingletError("unavailable", message);
}

export function itemOf<T>(
  key: Key,
  reading: Reading,
  { raw, merge }: GetOptions<T>,
  decoder: Decoder,
): Item<T> | undefined {
  const { contents, version, basis } = reading;
  const first = contents[0];
  checkKnowsAbsence(reading);
  if (!first) return undefined;
  const value =
    contents.length > 1 ? mergedValue(key, reading, raw, merge, decoder) : decodeFor<T>(key, first, raw, decoder);
  const item = { value, version, expiresAt: dateOf(latestExpiry(contents)) };
  if (!raw && basis === "quorum") return item;
  return { ...item, ...(raw && { kind: first.kind }), ...(basis !== "quorum" && { sloppy: true }) };
}

function mergedValue<T>(
  key: Key,
  { contents, version }: Reading,
  raw: boolean | undefined,
  merge: GetOptions<T>["merge"],
  decoder: Decoder,
): T {
  const values = contents.map((content) => decodeFor<T>(key, content, raw, decoder));
  if (!merge) throw new ConflictError(values, version, key);
  return merge(values);
}

function decodeFor<T>(key: Key, content: Content, raw: boolean | undefined, decoder: Decoder): T {
  try {
    return (raw ? new Uint8Array(content.bytes) : decoder(content)) as T;
  } catch (error) {
    throw aboutKey(key, error);
  }
}

/** A merged value lives as long as the longest-lived of its parts. */
export function latestExpiry(contents: readonly Content[]): number {
  let latest = 0;
  for (const content of contents) latest = Math.max(latest, contentLiveUntil(content));
  return Number.isFinite(latest) ? latest : NEVER;
}

export function dateOf(expiresAt: number): Date | undefined {
  return expiresAt === NEVER ? undefined : new Date(expiresAt);
}
