import { Buffer } from "node:buffer";
import { RingletError } from "./errors.js";

export const NO_BYTES: Buffer = Buffer.alloc(0);

/** What `subarray` constructs: a `Buffer` on memory that exists. */
export const BufferView: new (memory: ArrayBufferLike, start: number, length: number) => Buffer = Reflect.get(
  Buffer,
  Symbol.species,
);

/** Below this length, a loop in JavaScript beats the call into Node's native code. */
const SHORT_STRING = 48;

// V8 looks a buffer's methods up anew at each call, and cannot inline them. These it can, and a request reads dozens of fields.
const { readDoubleBE, readUInt16BE, readUInt32BE, writeDoubleBE } = Buffer.prototype as Buffer;

export function u32At(buffer: Buffer, at: number): number {
  return readUInt32BE.call(buffer, at);
}

export function f64At(buffer: Buffer, at: number): number {
  return readDoubleBE.call(buffer, at);
}

/** Appends big-endian fields to a buffer that grows as needed. */
export class Writer {
  private buffer: Buffer;
  /** Bytes written so far. Lowering it takes back what was written since. */
  length = 0;

  constructor(
    expectedBytes = 256,
    /** Is given each buffer that a larger one replaces. */
    private readonly onOutgrown?: (buffer: Buffer) => void,
  ) {
    this.buffer = Buffer.allocUnsafe(expectedBytes);
  }

  u8(value: number): this {
    const at = this.reserve(1);
    this.buffer[at] = value;
    return this;
  }

  u32(value: number): this {
    this.patchU32(this.reserve(4), value);
    return this;
  }

  f64(value: number): this {
    const at = this.reserve(8);
    writeDoubleBE.call(this.buffer, value, at);
    return this;
  }

  /** A string of one byte a character, such as a position, behind its length. */
  latin1(value: string): this {
    const { length } = value;
    const at = this.reserve(2 + length) + 2;
    const { buffer } = this;
    buffer[at - 2] = length >>> 8;
    buffer[at - 1] = length;
    if (length > SHORT_STRING) buffer.write(value, at, "latin1");
    else for (let i = 0; i < length; i++) buffer[at + i] = value.charCodeAt(i);
    return this;
  }

  /** Bytes behind their length. */
  bytes(value: Uint8Array): this {
    return this.u32(value.length).rest(value);
  }

  /** Bytes with no length, as the last field. */
  rest(value: Uint8Array): this {
    const at = this.reserve(value.length);
    this.buffer.set(value, at);
    return this;
  }

  /** As `rest`, for bytes that will never change. A frame sends long ones from where they lie, with no copy. */
  lasting(value: Buffer): this {
    return this.rest(value);
  }

  /** A count, then that many items. */
  list<T>(items: readonly T[], writeItem: (writer: Writer, item: T) => void): this {
    this.u32(items.length);
    for (const item of items) writeItem(this, item);
    return this;
  }

  patchU32(at: number, value: number): void {
    const { buffer } = this;
    buffer[at] = value >>> 24;
    buffer[at + 1] = value >>> 16;
    buffer[at + 2] = value >>> 8;
    buffer[at + 3] = value;
  }

  finish(): Buffer {
    return this.length === this.buffer.length ? this.buffer : this.buffer.subarray(0, this.length);
  }

  private reserve(count: number): number {
    const at = this.length;
    this.length += count;
    if (this.length > this.buffer.length) {
      const grown = Buffer.allocUnsafe(Math.max(this.length + 64, this.buffer.length * 2));
      this.buffer.copy(grown, 0, 0, at);
      this.onOutgrown?.(this.buffer);
      this.buffer = grown;
    }
    return at;
  }
}

/** Reads what `Writer` wrote. Input that ends early is `invalid`. Returned buffers alias the input. */
export class Reader {
  private memory: ArrayBufferLike | undefined = undefined;
  private origin = 0;

  constructor(
    readonly buffer: Buffer,
    public offset = 0,
    public end = buffer.length,
  ) {}

  get remaining(): number {
    return this.end - this.offset;
  }

  u8(): number {
    return this.buffer[this.skip(1)] as number;
  }

  u32(): number {
    return u32At(this.buffer, this.skip(4));
  }

  f64(): number {
    return f64At(this.buffer, this.skip(8));
  }

  /** An `f64` that must be a whole number from 0 to 2^53 - 1. */
  whole(): number {
    const value = this.f64();
    if (!Number.isSafeInteger(value) || value < 0 || Object.is(value, -0)) {
      throw new RingletError("invalid", `Malformed bytes: expected a whole number, found ${value}`);
    }
    return value;
  }

  /** A `u8` that is an index into `choices`. */
  oneOf<T>(choices: readonly T[]): T {
    const index = this.u8();
    if (index >= choices.length) throw new RingletError("invalid", `Malformed bytes: unknown tag ${index}`);
    return choices[index] as T;
  }

  latin1(): string {
    const start = this.skip(readUInt16BE.call(this.buffer, this.skip(2)));
    return this.buffer.toString("latin1", start, this.offset);
  }

  bytes(): Buffer {
    return this.take(this.u32());
  }

  /** Bytes whose length is known. */
  take(length: number): Buffer {
    if (length === 0) return NO_BYTES;
    // Most of `subarray`'s time goes on finding the buffer's memory, so that is done once.
    if (!this.memory) {
      this.memory = this.buffer.buffer;
      this.origin = this.buffer.byteOffset;
    }
    return new BufferView(this.memory, this.origin + this.skip(length), length);
  }

  rest(): Buffer {
    return this.take(this.remaining);
  }

  /** A count, then that many items. */
  list<T>(readItem: (reader: Reader) => T): T[] {
    const count = this.u32();
    // V8 grows an empty array to 17 slots at the first push, and most lists have one item.
    const items = count > 0 ? [readItem(this)] : [];
    while (items.length < count) items.push(readItem(this));
    return items;
  }

  /** Moves past `count` bytes and returns where they start. */
  skip(count: number): number {
    const at = this.offset;
    if (count > this.end - at) throw new RingletError("invalid", "Malformed bytes: they end in the middle of a field");
    this.offset = at + count;
    return at;
  }
}
