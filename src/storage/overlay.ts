import { NO_BYTES } from "../base/bytes.js";
import type { Position } from "../ring/position.js";
import { EntryIndex } from "./entry-index.js";
import { positionAt, positionFieldBytes, recordAt } from "./frame.js";
import type { RecordBytes } from "./record.js";

/** What an entry costs beyond its bytes: some memory, and above all time in a restart. */
export const ENTRY_WEIGHT = 128;
const GROWTH = 8;
/** Past this a layer takes all the room that it may need, as a copy would stall requests. Unused pages cost nothing. */
const MAX_COPIED_BYTES = 1024 * 1024;

/** Where an entry starts: its offset in all the frames that this run has held. A later entry has a higher one, and none has 0. */
export type Address = number;

/** One journal file in memory. It keeps offsets into one buffer, as an object for each write costs more than the disk. */
export class Layer {
  weight = 0;
  readonly index: EntryIndex;
  private bytes = NO_BYTES;
  private length = 0;
  private frameStart = 0;

  constructor(
    readonly file: number,
    /** Not made from `file`, which grows for the life of the store and would carry addresses past 2^53. */
    readonly origin: Address,
    private readonly maxBytes: number,
    expectedKeys: number,
  ) {
    this.index = new EntryIndex(expectedKeys);
  }

  /** Above every entry so far. */
  get end(): Address {
    return this.origin + this.length;
  }

  addFrame(frame: Buffer): void {
    this.frameStart = this.length;
    this.length += frame.length;
    this.weight += frame.length;
    if (this.length > this.bytes.length) {
      const room = this.length < MAX_COPIED_BYTES ? this.length * GROWTH : this.length + this.maxBytes;
      const grown = Buffer.allocUnsafe(room);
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

  constructor(
    file: number,
    private readonly maxBytes: number,
  ) {
    this.active = new Layer(file, 0, maxBytes, 0);
  }

  get weight(): number {
    return this.active.weight + (this.sealed?.weight ?? 0);
  }

  /** `null` if the key was dropped, `undefined` if the base has the answer. The bytes never change. */
  get(position: Position): RecordBytes | null | undefined {
    const record = this.active.get(position);
    return record === undefined ? this.sealed?.get(position) : record;
  }

  /** The entry must still be in the overlay. */
  positionAt(address: Address): Position {
    const isSealed = address < this.active.origin;
    return (isSealed ? (this.sealed as Layer) : this.active).positionAt(address);
  }

  layerFor(file: number): Layer {
    if (file !== this.active.file) {
      this.sealed = this.active;
      this.active = new Layer(file, this.sealed.end, this.maxBytes, this.sealed.index.size);
    }
    return this.active;
  }
}
