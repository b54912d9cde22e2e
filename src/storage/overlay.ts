import { NO_BYTES } from "../base/bytes.js";
import type { Position } from "../ring/position.js";
import { EntryIndex, hashesAt } from "./entry-index.js";
import { positionAt, positionFieldBytes, recordAt } from "./frame.js";
import type { RecordBytes } from "./record.js";

/** What an entry costs beyond its bytes: some memory, and above all time in a restart. */
export const ENTRY_WEIGHT = 32;
const GROWTH = 8;
/** Past this part of its limit a layer takes all the room that it may need, as a copy would stall requests. */
const MAX_COPIED_PART = 1 / 64;

/** Where an entry starts: its offset in all the frames that this run has held. A later entry has a higher one, and none has 0. */
export type Address = number;

/** One journal file in memory. It keeps offsets into one buffer, as an object for each write costs more than the disk. */
export class Layer {
  weight = 0;
  readonly index: EntryIndex;
  bytes = NO_BYTES;
  private length = 0;
  private frameStart = 0;

  constructor(
    readonly file: number,
    /** Not made from `file`, which grows for the life of the store and would carry addresses past 2^53. */
    readonly origin: Address,
    private readonly allocate: (leastBytes: number) => Buffer,
    expectedKeys: number,
  ) {
    this.index = new EntryIndex(expectedKeys);
  }

  /** Above every entry so far. */
  get end(): Address {
    return this.origin + this.length;
  }

  /** Before a replay: keeps the file's own bytes, which are then its frames' place, so that they need no copy. */
  adopt(frames: Buffer): void {
    this.bytes = frames;
  }

  addFrame(frame: Buffer): void {
    this.frameStart = this.length;
    this.length += frame.length;
    this.weight += frame.length;
    if (this.length > this.bytes.length) {
      const grown = this.allocate(this.length);
      this.bytes.copy(grown, 0, 0, this.frameStart);
      this.bytes = grown;
    }
    this.bytes.set(frame, this.frameStart);
  }

  /** Of an entry in the last frame added. */
  addressOf(position: Position, placeInFrame: number): Address {
    return this.origin + this.frameStart + placeInFrame - positionFieldBytes(position);
  }

  /** Shows an entry. Returns the address of the one in this layer that it replaces, or 0. */
  reveal(position: Position, address: Address): Address {
    const { origin } = this;
    const replaced = this.index.set(this.bytes, position, address - origin);
    this.weight += ENTRY_WEIGHT;
    return replaced && origin + replaced;
  }

  get(position: Position): RecordBytes | null | undefined {
    const start = this.index.get(this.bytes, position);
    return start === 0 ? undefined : recordAt(this.bytes, start + positionFieldBytes(position));
  }

  positionAt(address: Address): Position {
    return positionAt(this.bytes, address - this.origin);
  }
}

/** The synced writes that the base may lack. */
export class Overlay {
  active: Layer;
  /** The file before, until all of it is in the base. */
  sealed: Layer | undefined;
  /** Each new large buffer sets off a full garbage collection. This is weak, so that a quiet store gives it up. */
  private spare: WeakRef<Buffer> | undefined;

  constructor(
    file: number,
    private readonly maxBytes: number,
  ) {
    this.active = new Layer(file, 0, this.allocate, 0);
  }

  get weight(): number {
    return this.active.weight + (this.sealed?.weight ?? 0);
  }

  /** `null` if the key was dropped, `undefined` if the base has the answer. The bytes last until `release`. */
  get(position: Position): RecordBytes | null | undefined {
    const record = this.active.get(position);
    return record === undefined ? this.sealed?.get(position) : record;
  }

  /** See `Store.prefetch`. */
  prefetch(message: Buffer, fields: readonly number[]): void {
    const { active, sealed } = this;
    if (active.index.size === 0 && !sealed) return;
    const hashes = hashesAt(message, fields);
    active.index.prefetch(active.bytes, hashes);
    sealed?.index.prefetch(sealed.bytes, hashes);
  }

  /** The entry must still be in the overlay. */
  positionAt(address: Address): Position {
    const isSealed = address < this.active.origin;
    return (isSealed ? (this.sealed as Layer) : this.active).positionAt(address);
  }

  layerFor(file: number): Layer {
    if (file !== this.active.file) {
      this.sealed = this.active;
      this.active = new Layer(file, this.sealed.end, this.allocate, this.sealed.index.size);
    }
    return this.active;
  }

  /** The base has all of the sealed layer. */
  release(): void {
    this.spare = this.sealed && new WeakRef(this.sealed.bytes);
    this.sealed = undefined;
  }

  private readonly allocate = (leastBytes: number): Buffer => {
    const maxCopied = Math.floor(this.maxBytes * MAX_COPIED_PART);
    if (leastBytes <= maxCopied) return Buffer.allocUnsafe(Math.min(leastBytes * GROWTH, maxCopied));
    const spare = this.spare?.deref();
    this.spare = undefined;
    // Pages that are never used cost nothing.
    return spare && spare.length > Math.max(leastBytes, this.maxBytes)
      ? spare
      : Buffer.allocUnsafe(leastBytes + this.maxBytes);
  };
}
