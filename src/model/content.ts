import { NO_BYTES, type Reader, type Writer } from "../base/bytes.js";
import { checkValueBytes } from "../base/limits.js";

export type ValueKind = "json" | "text" | "binary";

/** What one write stores. The bytes are opaque and never re-encoded. */
export interface Content {
  readonly kind: ValueKind | "tombstone";
  /** Wall time in milliseconds, or `NEVER`. */
  readonly expiresAt: number;
  readonly bytes: Buffer;
}

export const NEVER = 0;
/** The last time that a `Date` can hold. A later expiry could not be shown, or backed up. */
export const LAST_DATE_MS = 8.64e15;
/**
 * Its `expiresAt` is first set to a large number, so that V8 stores that field as a double in every content. Changing the
 * layout later leaves compiled code making contents of the old one, which are then converted one by one, for good.
 */
export const TOMBSTONE: Content = Object.assign(
  { kind: "tombstone" as const, expiresAt: LAST_DATE_MS, bytes: NO_BYTES },
  { expiresAt: NEVER },
);
/** What an entry of an index holds, since its position says all. */
export const NO_VALUE: Content = { kind: "binary", expiresAt: NEVER, bytes: NO_BYTES };

/** A kind is stored as its index here. */
export const KINDS = ["tombstone", "json", "text", "binary"] as const;
/** Kind, expiry and length. */
export const CONTENT_HEADER_BYTES = 13;

/** The time from which it reads as deleted: 0 for a tombstone, `Infinity` if it never expires. */
export function contentLiveUntil({ kind, expiresAt }: Content): number {
  if (kind === "tombstone") return 0;
  return expiresAt === NEVER ? Number.POSITIVE_INFINITY : expiresAt;
}

/** Whether `now` has reached an expiry. A tombstone is live until 0, but was deleted and did not expire. */
export function expiresBy(liveUntil: number, now: number): boolean {
  return liveUntil > 0 && liveUntil <= now;
}

export function writeContent(writer: Writer, { kind, expiresAt, bytes }: Content): void {
  writer.u8(KINDS.indexOf(kind)).f64(expiresAt).bytes(bytes);
}

export function readContent(reader: Reader): Content {
  const content = readLongContent(reader);
  checkValueBytes(content.bytes.length);
  return content;
}

/** Makes the checks of `readContent`, for a caller with no use for the content. It gives a tombstone in its place. */
export function skipContent(reader: Reader): Content {
  reader.oneOf(KINDS);
  reader.whole();
  const length = reader.u32();
  reader.skip(length);
  checkValueBytes(length);
  return TOMBSTONE;
}

/** For a strong record, which only peers write. The head of a shard may hold a change with two values of the largest size. */
export function readLongContent(reader: Reader): Content {
  return { kind: reader.oneOf(KINDS), expiresAt: reader.whole(), bytes: reader.bytes() };
}
