import type { RecordBytes } from "../model/record.js";
import type { Position } from "../ring/position.js";
import { blockOf, MAX_SMALL_BLOCK_BYTES } from "./block.js";
import type { EntryIndex } from "./entry-index.js";
import { positionAt, positionFieldBytes, recordAt } from "./frame.js";

/** What an entry costs beyond its bytes: some memory, and above all time in a restart. */
export const ENTRY_WEIGHT = 32;
const GROWTH = 8;

/** Where an entry starts: its offset in all the frames that this run has held. A later entry has a higher one, and none has 0. */
export type Address = number;

/** The memory that a memtable starts with. */
export interface Room {
  readonly bytes: Buffer;
  readonly index: EntryIndex;
  /** It is large, and an earlier memtable has filled it, so it takes memory however little it holds. */
  readonly isCostly?: boolean;
}

/** One journal file in memory. It keeps offsets into one buffer, as an object for each write costs more than the disk. */
export class Memtable {
  weight = 0;
  readonly index: EntryIndex;
  readonly hasCostlyRoom: boolean;
  private bytes: Buffer;
  private length = 0;
  private frameStart = 0;

  constructor(
    readonly file: number,
    /** Not made from `file`, which grows for the life of the store and would carry addresses past 2^53. */
    readonly origin: Address,
    private readonly maxBytes: number,
    { bytes, index, isCostly = false }: Room,
  ) {
    this.bytes = bytes;
    this.index = index;
    this.hasCostlyRoom = isCostly;
  }

  /** Above every entry so far. */
  get end(): Address {
    return this.origin + this.length;
  }

  /** Whether it takes much memory. */
  get isCostly(): boolean {
    return this.hasCostlyRoom || this.length > MAX_SMALL_BLOCK_BYTES;
  }

  /** Before a replay: keeps the file's own bytes, so that its frames need no second buffer. */
  adopt(frames: Buffer): void {
    this.bytes = frames;
  }

  addFrame(frame: Buffer): void {
    this.frameStart = this.length;
    this.length += frame.length;
    this.weight += frame.length;
    if (this.length > this.bytes.length) {
      // Once it is large it takes all the room that it may need, as another copy would stall requests.
      const room = Math.min(this.length * GROWTH, MAX_SMALL_BLOCK_BYTES);
      const grown = Buffer.from(blockOf(this.length <= room ? room : this.length + this.maxBytes));
      this.bytes.copy(grown, 0, 0, this.frameStart);
      this.bytes = grown;
    }
    this.bytes.set(frame, this.frameStart);
  }

  /** Of an entry in the last frame added. */
  addressOf(position: Position, placeInFrame: number): Address {
    return this.origin + this.frameStart + placeInFrame - positionFieldBytes(position);
  }

  /** Shows an entry. Returns the address of the one in this memtable that it replaces, or 0. */
  reveal(position: Position, address: Address): Address {
    const { origin } = this;
    const replaced = this.index.set(this.bytes, position, address - origin);
    this.weight += ENTRY_WEIGHT;
    return replaced && origin + replaced;
  }

  get(position: Position, hash: number): RecordBytes | null | undefined {
    const start = this.index.get(this.bytes, position, hash);
    return start === 0 ? undefined : recordAt(this.bytes, start + positionFieldBytes(position));
  }

  prefetch(hashes: readonly number[]): void {
    this.index.prefetch(this.bytes, hashes);
  }

  positionAt(address: Address): Position {
    return positionAt(this.bytes, address - this.origin);
  }

  /** Ends the memtable. */
  vacate(): Room {
    this.index.clear();
    return { bytes: this.bytes, index: this.index, isCostly: this.isCostly };
  }
}
