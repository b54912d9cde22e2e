import type { Reader } from "../base/bytes.js";
import { digestOf, highestTimeOf, liveUntil, type RecordBytes } from "../model/record.js";
import type { Position } from "../ring/position.js";

export interface Totals {
  /** The sum of `digestOf(record, position)`, modulo 2^52. */
  readonly fingerprint: number;
  readonly count: number;
  /** Of positions and records. */
  readonly bytes: number;
}

export interface Summary extends Totals {
  readonly live: number;
  /** Deleted or expired. */
  readonly dead: number;
  /** The highest stamp time in a dead record, or 0. */
  readonly highestDeadTime: number;
}

/** What one item adds to a digest. */
export interface Share {
  readonly digest: number;
  readonly bytes: number;
  readonly liveUntil: number;
  readonly time: number;
}

const MODULUS = 2 ** 52;
const FOREVER = Number.POSITIVE_INFINITY;
const UNKNOWN = Number.NEGATIVE_INFINITY;
/** How many numbers `load` and `store` move. */
export const DIGEST_FIELDS = 7;

export function shareOf(position: Position, record: RecordBytes): Share {
  const until = liveUntil(record);
  return {
    digest: digestOf(record, position),
    bytes: position.length + record.length,
    liveUntil: until,
    time: until === FOREVER ? 0 : highestTimeOf(record),
  };
}

export const MAX_SHARE_BYTES = 29;

/**
 * Its bytes (u32, 0 for no record), its digest (f64), and 0 (u8) if it lives for ever, else 1 and its two times (f64).
 * Returns where it ends.
 */
export function writeShare(view: DataView, at: number, share: Share | undefined): number {
  view.setUint32(at, share?.bytes ?? 0);
  if (!share) return at + 4;
  const ends = share.liveUntil !== FOREVER;
  view.setFloat64(at + 4, share.digest);
  view.setUint8(at + 12, ends ? 1 : 0);
  view.setFloat64(at + 13, share.liveUntil);
  view.setFloat64(at + 21, share.time);
  return at + (ends ? MAX_SHARE_BYTES : 13);
}

export function readShare(reader: Reader): Share | undefined {
  const bytes = reader.u32();
  if (bytes === 0) return undefined;
  const digest = reader.f64();
  const ends = reader.u8() !== 0;
  return { digest, bytes, liveUntil: ends ? reader.f64() : FOREVER, time: ends ? reader.f64() : 0 };
}

export function fingerprintOf(items: readonly { position: Position; record: RecordBytes }[]): number {
  return items.reduce((sum, { position, record }) => addDigests(sum, digestOf(record, position)), 0);
}

export function addDigests(a: number, b: number): number {
  return a + b < MODULUS ? a + b : a + b - MODULUS;
}

/** The totals are always exact. The figures on the dead are exact at the times for which `holdsAt` is true. */
export class RangeDigest implements Totals {
  fingerprint = 0;
  count = 0;
  bytes = 0;
  dead = 0;
  highestDeadTime = 0;
  /** An item is counted as dead if it lives no longer than this. */
  lastExpiry = 0;
  /** No other item dies before this. */
  nextExpiry = FOREVER;

  load(rows: Float64Array, at: number): this {
    this.fingerprint = rows[at] as number;
    this.count = rows[at + 1] as number;
    this.bytes = rows[at + 2] as number;
    this.dead = rows[at + 3] as number;
    this.highestDeadTime = rows[at + 4] as number;
    this.lastExpiry = rows[at + 5] as number;
    this.nextExpiry = rows[at + 6] as number;
    return this;
  }

  store(rows: Float64Array, at: number): void {
    rows[at] = this.fingerprint;
    rows[at + 1] = this.count;
    rows[at + 2] = this.bytes;
    rows[at + 3] = this.dead;
    rows[at + 4] = this.highestDeadTime;
    rows[at + 5] = this.lastExpiry;
    rows[at + 6] = this.nextExpiry;
  }

  holdsAt(now: number): boolean {
    return this.lastExpiry <= now && now < this.nextExpiry;
  }

  /** Only a count from scratch may pass `now`, as the items added earlier are not judged again. */
  add(share: Share, now = this.lastExpiry): void {
    this.shift(share.digest, 1, share.bytes);
    if (share.liveUntil > now) this.nextExpiry = Math.min(this.nextExpiry, share.liveUntil);
    else {
      this.dead++;
      this.highestDeadTime = Math.max(this.highestDeadTime, share.time);
      this.lastExpiry = Math.max(this.lastExpiry, share.liveUntil);
    }
  }

  remove(share: Share): void {
    this.shift(MODULUS - share.digest, -1, -share.bytes);
    if (share.liveUntil > this.lastExpiry) return;
    this.dead--;
    // A maximum cannot be taken back.
    if (share.time === this.highestDeadTime) this.nextExpiry = UNKNOWN;
  }

  include(other: RangeDigest): void {
    this.shift(other.fingerprint, other.count, other.bytes);
    this.dead += other.dead;
    this.highestDeadTime = Math.max(this.highestDeadTime, other.highestDeadTime);
    this.nextExpiry = this.lastExpiry === other.lastExpiry ? Math.min(this.nextExpiry, other.nextExpiry) : UNKNOWN;
  }

  /** `part` must have been counted at `lastExpiry`. */
  exclude(part: RangeDigest): void {
    this.shift(MODULUS - part.fingerprint, -part.count, -part.bytes);
    if (part.dead > 0) this.nextExpiry = UNKNOWN;
  }

  private shift(digest: number, count: number, bytes: number): void {
    this.fingerprint = addDigests(this.fingerprint, digest);
    this.count += count;
    this.bytes += bytes;
  }
}
