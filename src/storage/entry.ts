// The journal, memtables and sorted files all hold entries of one layout, so an entry is copied and never re-encoded:
// its key behind a u16 length, then its record behind a u32 length. A length of 0 is a deletion marker.
// An entry is named by its bytes and the offset `at` which it starts.
import { Buffer } from "node:buffer";
import { BufferView } from "../base/bytes.js";
import { systemRandom } from "../base/random.js";
import type { RecordBytes } from "../model/record.js";
import type { Position } from "../ring/position.js";

export const MAX_POSITION_BYTES = 8192;
/** Above every position. */
export const END_OF_SPACE = "\xff".repeat(MAX_POSITION_BYTES + 1);
export const ALL_POSITIONS = { start: "", end: END_OF_SPACE };
export const ENTRY_HEADER_BYTES = 6;

/** Up to these lengths, a loop in JavaScript beats the call into Node's native code. */
const SHORT_STRING = 64;
const SHORT_COPY = 256;
const CACHE_LINE_BYTES = 64;
/** Keeps anyone from choosing keys that collide. It changes no result, so simulations still replay. */
const SLOT_SEED = (systemRandom() * 2 ** 32) | 0;

/** A record, `null` for a deletion marker, or `undefined` if the key is not there and an older place has the answer. */
export type Lookup = RecordBytes | null | undefined;

/** A buffer, with the view that reads four bytes at a time. */
export class Bytes {
  readonly view: DataView;
  private readonly memory: ArrayBufferLike;
  private readonly origin: number;
  /** What `prefetch` read. The compiler would drop reads whose result is not kept. */
  prefetched = 0;

  constructor(readonly buffer: Buffer) {
    this.memory = buffer.buffer;
    this.origin = buffer.byteOffset;
    this.view = new DataView(this.memory, this.origin, buffer.length);
  }

  /** As `subarray`, for bounds that lie in the buffer. */
  part(start: number, end: number): Buffer {
    return new BufferView(this.memory, this.origin + start, end - start);
  }

  /**
   * Brings the starts of these entries into the processor's cache. It waits for the misses of a tight loop together, so
   * each costs a sixth of what it would in a lookup.
   */
  prefetch(offsets: readonly number[]): void {
    const { buffer } = this;
    const last = buffer.length - 2 * CACHE_LINE_BYTES;
    let bits = 0;
    for (const at of offsets) {
      if (at >= last) continue;
      bits ^= (buffer[at] as number) ^ (buffer[at + CACHE_LINE_BYTES] as number);
      bits ^= buffer[at + 2 * CACHE_LINE_BYTES] as number;
    }
    this.prefetched = bits;
  }
}

/** A position laid out as the start of an entry at offset 0, to compare with stored ones. */
export class Key extends Bytes {
  head = 0;
  /** Its `slotHash`, if it comes from `lendKey`. */
  hash = 0;

  static of(position: Position): Key {
    return new Key(Buffer.allocUnsafe(2 + position.length)).set(position);
  }

  set(position: Position): this {
    const { buffer, view } = this;
    const { length } = position;
    view.setUint16(0, length);
    if (length > SHORT_STRING) buffer.write(position, 2, "latin1");
    else for (let i = 0; i < length; i++) buffer[2 + i] = position.charCodeAt(i);
    this.head = headOf(view, 0);
    return this;
  }

  /** Becomes the first `length` bytes of an entry's key. */
  copy(from: Bytes, at: number, length: number): void {
    copyBytes(from, at, this, 0, 2 + length);
    this.view.setUint16(0, length);
    this.head = headOf(this.view, 0);
  }
}

const sharedKey = new Key(Buffer.alloc(2 + END_OF_SPACE.length));
let lentPosition: Position | undefined;

/** Valid until the next call with another position. One write asks for the same key several times. */
export function lendKey(position: Position): Key {
  if (position !== lentPosition) {
    lentPosition = position;
    sharedKey.hash = slotHash(sharedKey.set(position).view, 0);
  }
  return sharedKey;
}

/** Returns where the entry ends. */
export function writeEntry(to: Bytes, at: number, key: Key, record: RecordBytes | undefined): number {
  const keyBytes = 2 + key.view.getUint16(0);
  const start = at + keyBytes + 4;
  copyBytes(key, 0, to, at, keyBytes);
  to.view.setUint32(start - 4, record?.length ?? 0);
  if (record) to.buffer.set(record, start);
  return start + (record?.length ?? 0);
}

export function entryOf(position: Position, record: RecordBytes | undefined): Bytes {
  const entry = new Bytes(Buffer.allocUnsafe(ENTRY_HEADER_BYTES + position.length + (record?.length ?? 0)));
  writeEntry(entry, 0, lendKey(position), record);
  return entry;
}

export function positionIn({ buffer, view }: Bytes, at: number): Position {
  return buffer.toString("latin1", at + 2, at + 2 + view.getUint16(at));
}

/** It aliases the bytes. */
export function recordIn(bytes: Bytes, at: number): RecordBytes | null {
  const { view } = bytes;
  const start = at + ENTRY_HEADER_BYTES + view.getUint16(at);
  const length = view.getUint32(start - 4);
  return length === 0 ? null : bytes.part(start, start + length);
}

export function isMarker(view: DataView, at: number): boolean {
  return view.getUint32(at + 2 + view.getUint16(at)) === 0;
}

export function endOfEntry(view: DataView, at: number): number {
  const start = at + ENTRY_HEADER_BYTES + view.getUint16(at);
  return start + view.getUint32(start - 4);
}

export function copyBytes(from: Bytes, at: number, to: Bytes, toAt: number, length: number): void {
  if (length > SHORT_COPY) {
    to.buffer.set(from.part(at, at + length), toAt);
    return;
  }
  const source = from.view;
  const target = to.view;
  let i = 0;
  for (; i + 4 <= length; i += 4) target.setInt32(toAt + i, source.getInt32(at + i, true), true);
  for (; i < length; i++) target.setUint8(toAt + i, source.getUint8(at + i));
}

/** How many bytes two keys begin with alike. */
export function commonBytes(a: DataView, aAt: number, b: DataView, bAt: number): number {
  const end = 2 + Math.min(a.getUint16(aAt), b.getUint16(bAt));
  let i = 2;
  while (i + 4 <= end && a.getInt32(aAt + i) === b.getInt32(bAt + i)) i += 4;
  while (i < end && a.getUint8(aAt + i) === b.getUint8(bAt + i)) i++;
  return i - 2;
}

export function compareKeys(a: DataView, aAt: number, b: DataView, bAt: number): number {
  const aLength = a.getUint16(aAt);
  const bLength = b.getUint16(bAt);
  const common = commonBytes(a, aAt, b, bAt);
  if (common < aLength && common < bLength) return a.getUint8(aAt + 2 + common) - b.getUint8(bAt + 2 + common);
  return aLength - bLength;
}

/**
 * A key's first eight bytes as a number: a table and a hash, which nearly always settle a comparison without a visit to
 * the key. Rounding may make two heads equal, but never puts them out of order.
 */
export function headOf(view: DataView, at: number): number {
  const length = view.getUint16(at);
  if (length >= 8) return view.getUint32(at + 2) * 2 ** 32 + view.getUint32(at + 6);
  let head = 0;
  for (let i = 0; i < 8; i++) head = head * 256 + (i < length ? view.getUint8(at + 2 + i) : 0);
  return head;
}

export function slotHash(view: DataView, at: number): number {
  return hashKey(view, at, SLOT_SEED);
}

/** Bloom filters store its results, so it must never change. */
export function hashKey(view: DataView, at: number, seed: number): number {
  const end = at + 2 + view.getUint16(at);
  let hash = seed | 0;
  let i = at;
  for (; i + 4 <= end; i += 4) hash = mix(hash ^ view.getInt32(i));
  let rest = 0;
  for (; i < end; i++) rest = (rest << 8) | view.getUint8(i);
  return mix(hash ^ rest);
}

function mix(bits: number): number {
  const once = Math.imul(bits, 0x9e3779b1);
  const twice = Math.imul(once ^ (once >>> 15), 0x85ebca6b);
  return twice ^ (twice >>> 13);
}
