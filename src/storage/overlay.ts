import { NO_BYTES } from "../base/bytes.js";
import type { Position } from "../ring/position.js";
import { EntryIndex } from "./entry-index.js";
import { positionFieldBytes, recordAt } from "./frame.js";
import type { RecordBytes } from "./record.js";

/** What an entry costs in memory beyond its bytes. It also bounds the entries that a restart replays. */
export const ENTRY_WEIGHT = 128;
const GROWTH = 8;
const MAX_GROWTH_BYTES = 16 * 1024 * 1024;

/** One journal file in memory. It keeps offsets into one buffer, as an object for each write costs more than the disk. */
export class Layer {
  weight = 0;
  private readonly index = new EntryIndex();
  private bytes = NO_BYTES;
  private length = 0;
  private frameStart = 0;

  constructor(readonly file: number) {}

  addFrame(frame: Buffer): void {
    this.frameStart = this.length;
    this.length += frame.length;
    this.weight += frame.length;
    if (this.length > this.bytes.length) {
      const grown = Buffer.allocUnsafe(this.length + Math.min(this.length * GROWTH, MAX_GROWTH_BYTES));
      this.bytes.copy(grown, 0, 0, this.frameStart);
      this.bytes = grown;
    }
    this.bytes.set(frame, this.frameStart);
  }

  /** Shows one entry of the last frame added. */
  reveal(position: Position, placeInFrame: number): void {
    this.index.set(this.bytes, position, this.frameStart + placeInFrame - positionFieldBytes(position));
    this.weight += ENTRY_WEIGHT;
  }

  has(position: Position): boolean {
    return this.index.get(this.bytes, position) !== 0;
  }

  get(position: Position): RecordBytes | null | undefined {
    const start = this.index.get(this.bytes, position);
    return start === 0 ? undefined : recordAt(this.bytes, start + positionFieldBytes(position));
  }
}

/** The synced writes that the base may lack. */
export class Overlay {
  active: Layer;
  /** The file before, until all of it is in the base. */
  sealed: Layer | undefined;

  constructor(file: number) {
    this.active = new Layer(file);
  }

  get weight(): number {
    return this.active.weight + (this.sealed?.weight ?? 0);
  }

  /** `null` if the key was dropped, `undefined` if the base has the answer. The bytes never change. */
  get(position: Position): RecordBytes | null | undefined {
    const record = this.active.get(position);
    return record === undefined ? this.sealed?.get(position) : record;
  }

  layerFor(file: number): Layer {
    if (file !== this.active.file) {
      this.sealed = this.active;
      this.active = new Layer(file);
    }
    return this.active;
  }
}
